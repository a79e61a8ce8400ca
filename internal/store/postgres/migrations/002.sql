-- Version 2 allows shared links, and changes no table. This file does not raise the version: an older
-- mqttwall can use the schema, with this procedure in it, until the first link is created.

-- mqttwall_create_link claims a link only if it is new. It answers as the other procedures for claims do.
CREATE PROCEDURE mqttwall_create_link(
    p_lease bigint, p_turn bigint, p_heard bigint, p_client bytea, INOUT claimed bigint[] DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
    IF mqttwall_take_claim_turn(p_lease, p_turn, p_heard) THEN
        WITH created AS (
            INSERT INTO mqttwall_sessions (client_id, epoch, owner, claimed_in) VALUES (p_client, 1, p_lease, p_turn)
                ON CONFLICT (digest) DO NOTHING RETURNING id)
        SELECT ARRAY(SELECT id FROM created) INTO claimed;
        UPDATE mqttwall_meta SET version = 2 WHERE version < 2;
    END IF;
    COMMIT;
END $$;

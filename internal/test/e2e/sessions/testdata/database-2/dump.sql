SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE PROCEDURE public.mqttwall_abandon(IN p_lease bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM mqttwall_end_lease(p_lease);
    COMMIT;
END $$;
CREATE PROCEDURE public.mqttwall_acquire(IN p_lease bigint, IN p_turn bigint, IN p_heard bigint, IN p_client bytea, IN p_patience interval, INOUT claimed bigint[] DEFAULT NULL::bigint[])
    LANGUAGE plpgsql
    AS $$
DECLARE
    s mqttwall_sessions;
    wanted boolean;
BEGIN
    IF NOT mqttwall_take_claim_turn(p_lease, p_turn, p_heard) THEN
        COMMIT;
        RETURN;
    END IF;
    LOOP
        SELECT * INTO s FROM mqttwall_sessions WHERE digest = sha256(p_client) FOR NO KEY UPDATE;
        EXIT WHEN FOUND;
        INSERT INTO mqttwall_sessions (client_id, epoch, owner, claimed_in) VALUES (p_client, 1, p_lease, p_turn)
            ON CONFLICT (digest) DO NOTHING RETURNING * INTO s;
        EXIT WHEN FOUND;
    END LOOP;
    wanted := mqttwall_is_wanted(s);
    IF s.owner = p_lease THEN
        claimed := ARRAY[s.id];
    ELSIF NOT EXISTS (SELECT FROM mqttwall_leases WHERE id = s.owner) AND (NOT wanted OR s.wanted_by = p_lease) THEN
        UPDATE mqttwall_sessions SET owner = p_lease, epoch = epoch + 1, claimed_in = p_turn, wanted_by = NULL
            WHERE id = s.id;
        claimed := ARRAY[s.id];
    ELSE
        claimed := '{}';
        -- A wish that a crash loses is simply made again.
        PERFORM set_config('synchronous_commit', 'off', true);
        IF NOT wanted OR s.wanted_by = p_lease THEN
            UPDATE mqttwall_sessions SET wanted_by = p_lease, wanted_until = clock_timestamp() + p_patience
                WHERE id = s.id;
        END IF;
        IF NOT wanted THEN
            NOTIFY mqttwall, 'wanted';
        END IF;
    END IF;
    COMMIT;
END $$;
CREATE PROCEDURE public.mqttwall_acquire_unowned(IN p_lease bigint, IN p_turn bigint, IN p_heard bigint, IN p_limit bigint, INOUT claimed bigint[] DEFAULT NULL::bigint[])
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF mqttwall_take_claim_turn(p_lease, p_turn, p_heard) THEN
        claimed := ARRAY(SELECT id FROM mqttwall_sessions s WHERE owner IS NULL AND NOT mqttwall_is_wanted(s)
            LIMIT p_limit FOR NO KEY UPDATE SKIP LOCKED);
        UPDATE mqttwall_sessions SET owner = p_lease, epoch = epoch + 1, claimed_in = p_turn, wanted_by = NULL
            WHERE id = ANY (claimed);
    END IF;
    COMMIT;
END $$;
CREATE PROCEDURE public.mqttwall_begin_lease(IN p_node text, IN p_length interval, INOUT begun bigint DEFAULT NULL::bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO mqttwall_leases (node, expires) VALUES (p_node, clock_timestamp() + p_length) RETURNING id INTO begun;
    INSERT INTO mqttwall_turns (lease, lane) VALUES (begun, 'commits'), (begun, 'claims');
    COMMIT;
END $$;
CREATE PROCEDURE public.mqttwall_commit(IN p_lease bigint, IN p_turn bigint, IN p_sessions bigint[], IN p_epochs bigint[], IN p_removes boolean[], IN put_claims integer[], IN put_kinds smallint[], IN put_keys bigint[], IN put_values bytea[], IN cut_claims integer[], IN cut_kinds smallint[], IN cut_firsts bigint[], IN cut_lasts bigint[], INOUT held boolean[] DEFAULT NULL::boolean[])
    LANGUAGE plpgsql
    AS $$
DECLARE
    live boolean := mqttwall_take_turn(p_lease, 'commits', p_turn);
BEGIN
    held := array_fill(false, ARRAY[cardinality(p_sessions)]);
    IF live THEN
        FOR i IN 1 .. cardinality(p_sessions) LOOP
            -- IS TRUE keeps the planner from the index on owner, which may look as good as the key.
            PERFORM FROM mqttwall_sessions
                WHERE id = p_sessions[i] AND (owner = p_lease AND epoch = p_epochs[i]) IS TRUE FOR NO KEY UPDATE;
            held[i] := FOUND;
        END LOOP;
        FOR i IN 1 .. coalesce(cardinality(cut_claims), 0) LOOP
            CONTINUE WHEN NOT held[cut_claims[i]];
            DELETE FROM mqttwall_rows WHERE kind = cut_kinds[i] AND session = p_sessions[cut_claims[i]]
                AND key BETWEEN cut_firsts[i] AND cut_lasts[i];
        END LOOP;
        INSERT INTO mqttwall_rows (session, kind, key, value)
            SELECT p_sessions[p.claim], p.kind, p.key, p.value
            FROM (SELECT unnest(put_claims), unnest(put_kinds), unnest(put_keys), unnest(put_values)) AS p (claim, kind, key, value)
            WHERE held[p.claim]
            ON CONFLICT (kind, session, key) DO UPDATE SET value = excluded.value;
        FOR i IN 1 .. cardinality(p_sessions) LOOP
            CONTINUE WHEN NOT (held[i] AND p_removes[i]);
            DELETE FROM mqttwall_rows WHERE kind IN (1, 2, 3) AND session = p_sessions[i];
            DELETE FROM mqttwall_sessions WHERE id = p_sessions[i];
        END LOOP;
    END IF;
    COMMIT;
END $$;
CREATE PROCEDURE public.mqttwall_create_link(IN p_lease bigint, IN p_turn bigint, IN p_heard bigint, IN p_client bytea, INOUT claimed bigint[] DEFAULT NULL::bigint[])
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION public.mqttwall_end_lease(p_lease bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM mqttwall_leases WHERE id = p_lease;
    IF FOUND THEN
        INSERT INTO mqttwall_ended VALUES (p_lease);
        PERFORM mqttwall_vacate(p_lease);
        NOTIFY mqttwall, 'ended';
    END IF;
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.mqttwall_sessions (
    id bigint NOT NULL,
    client_id bytea NOT NULL,
    digest bytea GENERATED ALWAYS AS (sha256(client_id)) STORED,
    epoch bigint DEFAULT 0 NOT NULL,
    owner bigint,
    claimed_in bigint,
    wanted_by bigint,
    wanted_until timestamp with time zone
)
WITH (autovacuum_vacuum_scale_factor='0.05');
CREATE FUNCTION public.mqttwall_is_wanted(s public.mqttwall_sessions) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN s.wanted_by IS NOT NULL AND s.wanted_until > statement_timestamp()
        AND EXISTS (SELECT FROM mqttwall_leases WHERE id = s.wanted_by);
END $$;
CREATE PROCEDURE public.mqttwall_release(IN p_lease bigint, IN p_turn bigint, IN p_heard bigint, IN p_sessions bigint[], IN p_epochs bigint[], INOUT claimed bigint[] DEFAULT NULL::bigint[])
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_digest bytea;
BEGIN
    IF mqttwall_take_claim_turn(p_lease, p_turn, p_heard) THEN
        claimed := '{}';
        FOR i IN 1 .. coalesce(cardinality(p_sessions), 0) LOOP
            UPDATE mqttwall_sessions SET owner = NULL
                WHERE id = p_sessions[i] AND (owner = p_lease AND epoch = p_epochs[i]) IS TRUE
                RETURNING digest INTO v_digest;
            IF FOUND THEN
                PERFORM pg_notify('mqttwall', encode(v_digest, 'hex'));
            END IF;
        END LOOP;
    END IF;
    COMMIT;
END $$;
CREATE PROCEDURE public.mqttwall_renew(IN p_lease bigint, IN p_length interval, INOUT renewed boolean DEFAULT NULL::boolean)
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE mqttwall_leases SET expires = clock_timestamp() + p_length WHERE id = p_lease AND expires > clock_timestamp();
    renewed := FOUND;
    COMMIT;
END $$;
CREATE FUNCTION public.mqttwall_take_claim_turn(p_lease bigint, p_turn bigint, p_heard bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT mqttwall_take_turn(p_lease, 'claims', p_turn) THEN
        RETURN false;
    END IF;
    IF p_turn > p_heard + 1 THEN
        UPDATE mqttwall_sessions SET owner = NULL WHERE owner = p_lease AND claimed_in > p_heard;
    END IF;
    RETURN true;
END $$;
CREATE FUNCTION public.mqttwall_take_turn(p_lease bigint, p_lane text, p_turn bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE mqttwall_turns SET turn = p_turn WHERE lease = p_lease AND lane = p_lane AND turn < p_turn;
    RETURN FOUND AND EXISTS (SELECT FROM mqttwall_leases WHERE id = p_lease AND expires > clock_timestamp());
END $$;
CREATE FUNCTION public.mqttwall_vacate(p_lease bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE mqttwall_sessions SET owner = NULL WHERE id = ANY (ARRAY(
        SELECT id FROM mqttwall_sessions WHERE owner = p_lease LIMIT 1024 FOR NO KEY UPDATE SKIP LOCKED));
    IF FOUND THEN
        NOTIFY mqttwall, 'vacated';
    END IF;
    DELETE FROM mqttwall_ended WHERE lease = p_lease AND NOT EXISTS (SELECT FROM mqttwall_sessions WHERE owner = p_lease);
END $$;
CREATE PROCEDURE public.mqttwall_watch(IN p_lease bigint, IN p_limit bigint, INOUT wanted bytea[] DEFAULT NULL::bytea[], INOUT vacant boolean DEFAULT NULL::boolean)
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_lease bigint;
BEGIN
    LOOP
        SELECT id INTO v_lease FROM mqttwall_leases WHERE expires <= clock_timestamp() LIMIT 1 FOR UPDATE SKIP LOCKED;
        EXIT WHEN NOT FOUND;
        PERFORM mqttwall_end_lease(v_lease);
        COMMIT;
    END LOOP;
    SELECT lease INTO v_lease FROM mqttwall_ended LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        PERFORM mqttwall_vacate(v_lease);
        COMMIT;
    END IF;
    wanted := ARRAY(SELECT client_id FROM mqttwall_sessions s
        WHERE owner = p_lease AND wanted_by IS NOT NULL AND mqttwall_is_wanted(s) LIMIT p_limit);
    vacant := EXISTS (SELECT FROM mqttwall_sessions s WHERE owner IS NULL AND NOT mqttwall_is_wanted(s));
    COMMIT;
END $$;
CREATE TABLE public.mqttwall_ended (
    lease bigint NOT NULL
);
CREATE TABLE public.mqttwall_files (
    name text NOT NULL COLLATE pg_catalog."C",
    sealed bytea NOT NULL,
    modified timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.mqttwall_leases (
    id bigint NOT NULL,
    node text NOT NULL,
    expires timestamp with time zone NOT NULL
)
WITH (fillfactor='10');
ALTER TABLE public.mqttwall_leases ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.mqttwall_leases_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.mqttwall_locks (
    name text NOT NULL,
    holder text NOT NULL,
    expires timestamp with time zone NOT NULL
);
CREATE TABLE public.mqttwall_rows (
    session bigint NOT NULL,
    key bigint NOT NULL,
    kind smallint NOT NULL,
    value bytea NOT NULL
)
PARTITION BY LIST (kind);
CREATE TABLE public.mqttwall_messages (
    session bigint NOT NULL,
    key bigint NOT NULL,
    kind smallint NOT NULL,
    value bytea NOT NULL
)
WITH (autovacuum_vacuum_threshold='1000', autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_delay='0', toast.autovacuum_vacuum_threshold='1000', toast.autovacuum_vacuum_scale_factor='0.01', toast.autovacuum_vacuum_cost_delay='0');
CREATE TABLE public.mqttwall_meta (
    version integer NOT NULL,
    key_fingerprint text NOT NULL
);
CREATE TABLE public.mqttwall_notes (
    name bytea NOT NULL,
    value bytea NOT NULL
);
ALTER TABLE public.mqttwall_sessions ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.mqttwall_sessions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.mqttwall_state (
    session bigint NOT NULL,
    key bigint NOT NULL,
    kind smallint NOT NULL,
    value bytea NOT NULL
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_cost_delay='0');
CREATE TABLE public.mqttwall_turns (
    lease bigint NOT NULL,
    lane text NOT NULL,
    turn bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='10');
ALTER TABLE ONLY public.mqttwall_rows ATTACH PARTITION public.mqttwall_messages FOR VALUES IN ('2', '3', '4');
ALTER TABLE ONLY public.mqttwall_rows ATTACH PARTITION public.mqttwall_state FOR VALUES IN ('1');
INSERT INTO public.mqttwall_messages VALUES (2, 1, 4, '\x7b22636c69656e745f6964223a2263616d657261222c22757365726e616d65223a22616e6e222c22757073747265616d223a226d61696e222c2274696d65223a22323032362d31322d33305430353a32383a35342e3338333131323231395a222c226361757365223a2262726f6b65722e72656675736564222c22636f6465223a3133352c226d657373616765223a22416462743464625961416c6d62334a696157526b5a573441636d566d64584e6c5a413d3d227d');
INSERT INTO public.mqttwall_messages VALUES (2, 1, 2, '\x01ecede1d6d8680863616d6572612f611403000a746578742f706c61696e2600016b000176776974682070726f70657274696573');
INSERT INTO public.mqttwall_messages VALUES (3, 1, 2, '\x01d4eee1d6d868076d657465722f6100756e61636b6e6f776c6564676564');
INSERT INTO public.mqttwall_messages VALUES (3, 2, 2, '\x02d4eee1d6d868076d657465722f610072656c6561736564');
INSERT INTO public.mqttwall_messages VALUES (3, 3, 2, '\x019aefe1d6d868076d657465722f610030');
INSERT INTO public.mqttwall_messages VALUES (3, 4, 2, '\x019aefe1d6d868076d657465722f610031');
INSERT INTO public.mqttwall_messages VALUES (3, 5, 2, '\x019aefe1d6d868076d657465722f610032');
INSERT INTO public.mqttwall_messages VALUES (3, 6, 2, '\x019aefe1d6d868076d657465722f610033');
INSERT INTO public.mqttwall_messages VALUES (3, 7, 2, '\x019aefe1d6d868076d657465722f610034');
INSERT INTO public.mqttwall_messages VALUES (3, 8, 2, '\x019aefe1d6d868076d657465722f610035');
INSERT INTO public.mqttwall_messages VALUES (3, 9, 2, '\x019aefe1d6d868076d657465722f610036');
INSERT INTO public.mqttwall_messages VALUES (3, 10, 2, '\x019aefe1d6d868076d657465722f610037');
INSERT INTO public.mqttwall_messages VALUES (3, 11, 2, '\x019aefe1d6d868076d657465722f610038');
INSERT INTO public.mqttwall_messages VALUES (3, 12, 2, '\x019aefe1d6d868076d657465722f610039');
INSERT INTO public.mqttwall_messages VALUES (3, 13, 2, '\x019aefe1d6d868076d657465722f61003130');
INSERT INTO public.mqttwall_messages VALUES (3, 14, 2, '\x019aefe1d6d868076d657465722f61003131');
INSERT INTO public.mqttwall_messages VALUES (3, 15, 2, '\x019aefe1d6d868076d657465722f61003132');
INSERT INTO public.mqttwall_messages VALUES (3, 16, 2, '\x019aefe1d6d868076d657465722f61003133');
INSERT INTO public.mqttwall_messages VALUES (3, 17, 2, '\x019aefe1d6d868076d657465722f61003134');
INSERT INTO public.mqttwall_messages VALUES (3, 18, 2, '\x019aefe1d6d868076d657465722f61003135');
INSERT INTO public.mqttwall_messages VALUES (3, 19, 2, '\x019aefe1d6d868076d657465722f61003136');
INSERT INTO public.mqttwall_messages VALUES (3, 20, 2, '\x019aefe1d6d868076d657465722f61003137');
INSERT INTO public.mqttwall_messages VALUES (3, 21, 2, '\x019aefe1d6d868076d657465722f61003138');
INSERT INTO public.mqttwall_messages VALUES (3, 22, 2, '\x019aefe1d6d868076d657465722f61003139');
INSERT INTO public.mqttwall_messages VALUES (1, 1, 2, '\x01acf0e1d6d86809666c6565742f616c6c006669726d7761726520302c312c322c332c342c352c362c372c382c392c31302c31312c31322c31332c31342c31352c31362c31372c31382c31392c32302c32312c32322c32332c32342c32352c32362c32372c32382c32392c33302c33312c33322c33332c33342c33352c33362c33372c33382c33392c34302c34312c34322c34332c34342c34352c34362c34372c34382c34392c35302c35312c35322c35332c35342c35352c35362c35372c35382c35392c36302c36312c36322c36332c36342c36352c36362c36372c36382c36392c37302c37312c37322c37332c37342c37352c37362c37372c37382c37392c38302c38312c38322c38332c38342c38352c38362c38372c38382c38392c39302c39312c39322c39332c39342c39352c39362c39372c39382c3939');
INSERT INTO public.mqttwall_messages VALUES (1, 1, 3, '\xbc020401050106010701');
INSERT INTO public.mqttwall_messages VALUES (5, 1, 2, '\x090101');
INSERT INTO public.mqttwall_messages VALUES (5, 2, 2, '\x01acf0e1d6d86809666c6565742f616c6c007265626f6f74');
INSERT INTO public.mqttwall_messages VALUES (6, 1, 2, '\x090101');
INSERT INTO public.mqttwall_messages VALUES (6, 2, 2, '\x01acf0e1d6d86809666c6565742f616c6c007265626f6f74');
INSERT INTO public.mqttwall_messages VALUES (7, 1, 2, '\x090101');
INSERT INTO public.mqttwall_messages VALUES (7, 2, 2, '\x01acf0e1d6d86809666c6565742f616c6c007265626f6f74');
INSERT INTO public.mqttwall_messages VALUES (3, 1, 3, '\x0184f1e1d6d8680772656164696e67006669727374');
INSERT INTO public.mqttwall_messages VALUES (3, 2, 3, '\x02baf1e1d6d8680772656164696e67007365636f6e64');
INSERT INTO public.mqttwall_meta VALUES (2, '92b298ec99484c6f');
INSERT INTO public.mqttwall_sessions VALUES (2, '\x63616d657261', DEFAULT, 1, NULL, 3, NULL, NULL);
INSERT INTO public.mqttwall_sessions VALUES (3, '\x6d65746572', DEFAULT, 1, NULL, 4, NULL, NULL);
INSERT INTO public.mqttwall_sessions VALUES (4, '\x646f6e65', DEFAULT, 1, NULL, 5, NULL, NULL);
INSERT INTO public.mqttwall_sessions VALUES (5, '\x6d6964776179', DEFAULT, 1, NULL, 6, NULL, NULL);
INSERT INTO public.mqttwall_sessions VALUES (6, '\x61736c6565702d31', DEFAULT, 1, NULL, 7, NULL, NULL);
INSERT INTO public.mqttwall_sessions VALUES (7, '\x61736c6565702d32', DEFAULT, 1, NULL, 8, NULL, NULL);
INSERT INTO public.mqttwall_sessions VALUES (1, '\xff6c696e6b2f59455647534635544a334d504b4a563736494452544f36563750', DEFAULT, 1, NULL, 2, NULL, NULL);
INSERT INTO public.mqttwall_state VALUES (1, 8589934592, 1, '\x7b226c6173745f626f6479223a312c22626f64795f6279746573223a3331362c22706f736974696f6e223a7b226c617374223a5b343438323730393834313933383732343735322c343438323731303934313435303335323936332c343438323732353233353130313531393730362c343438323732363333343631333134373931372c31313332373532353135323536323932353131392c31313332373532343035333035313239363930382c31313332373532373335313538363138313534312c31313332373532363235323037343535333333302c31313332373532303735343531363431323237352c31313332373531393635353030343738343036342c31313332373532323935333533393636383639372c31313332373532313835343032383034303438362c31313332373533333934383635353935303830372c31313332373533323834393134343332323539362c31353830363438383738313831393337303034322c31343236333830323438383933393436353637365d2c226174223a22323032362d31322d33305430353a32383a35342e35353030363232355a222c22616c697665223a22323032362d31322d33305430353a32383a35342e3535303434373339375a227d7d');
INSERT INTO public.mqttwall_state VALUES (1, 0, 1, '\x7b22757073747265616d223a226d61696e222c22616464726573736573223a5b226d7174743a2f2f3132372e302e302e313a3233303531225d2c22636c69656e745f6964223a226d71747477616c6c696e6b383361626565316233336236222c22746f70696373223a5b2263616d6572612f23222c226d657465722f23222c226f6c64222c22666c6565742f23225d2c2261736b6564223a5b2263616d6572612f23222c226d657465722f23222c226f6c64222c22666c6565742f23225d2c2272756e223a317d');
INSERT INTO public.mqttwall_state VALUES (2, 4294967296, 1, '\x017e57ad409165c2f46479047d18bd7a1a0e4fd400504651ff6c9e9bc0a838029728792b2ab4db8621ab5e612ed770b99025469774d4ac9ab34b84bf6e88661d32d872f5501ab21141bfae3971b2f27beebb772c0424ec3688f2977a0c5572497ae9889c7b87d4b2b5c71056f0ea136e6b348c2e5893336b86f235cccf8b36af3072ccff21a160bd54eabe4a0766a4a1f94dddf4382e79402e87');
INSERT INTO public.mqttwall_state VALUES (2, 17179869185, 1, '\x7b2266696c746572223a22593246745a584a684c794d3d222c22716f73223a312c226772616e746564223a317d');
INSERT INTO public.mqttwall_state VALUES (2, 0, 1, '\x7b22636c69656e74223a7b226c697374656e6572223a226d7174743a2f2f3132372e302e302e313a3230343830222c226964223a2263616d657261222c22757365726e616d65223a22616e6e222c22757073747265616d223a226d61696e222c2261646472223a223132372e302e302e31222c2276657273696f6e223a357d2c2272656d6f7465223a223132372e302e302e313a3433303230222c226c6f63616c223a223132372e302e302e313a3230343830222c22657870697279223a343239343936373239352c2261776179223a22323032362d31322d33305430353a32383a35342e3338323339353039375a222c22757073747265616d5f616464726573736573223a5b226d7174743a2f2f3132372e302e302e313a3233303531225d2c22736861726564223a7b226c696e6b223a312c2272756e223a317d7d');
INSERT INTO public.mqttwall_state VALUES (2, 8589934592, 1, '\x01ecede1d6d8680101340000d6ede1d6d8680200009e1f00');
INSERT INTO public.mqttwall_state VALUES (3, 4294967296, 1, '\x015f6e3f495ced2477ca9f39fcab3bb2c1e587a02e888edb3fe6aa9c16df40c809d4be519f436883b0256da3b867ee047d4a87092e3313cc9e2d3ec09887c017a85e54c72907f2f4373408a42ef65cb473deb26720a9a0bd8617b658ea58eef365e71b14bbd38f29ec2c12139508e4ecc9c8cc8c8bfb73f69e216380ef47d397fed95a3ec892dccc3739e6b572245eb81261e58bb1970154fd27');
INSERT INTO public.mqttwall_state VALUES (3, 0, 1, '\x7b22636c69656e74223a7b226c697374656e6572223a226d7174743a2f2f3132372e302e302e313a3230343830222c226964223a226d65746572222c22757365726e616d65223a22616e6e222c22757073747265616d223a226d61696e222c2261646472223a223132372e302e302e31222c2276657273696f6e223a347d2c2272656d6f7465223a223132372e302e302e313a3433303332222c226c6f63616c223a223132372e302e302e313a3230343830222c22657870697279223a343239343936373239352c2277696c6c223a7b22716f73223a312c22746f706963223a22633352686448567a222c227061796c6f6164223a2262325a6d62476c755a513d3d227d2c22757073747265616d5f616464726573736573223a5b226d7174743a2f2f3132372e302e302e313a3233303531225d2c22736861726564223a7b226c696e6b223a312c2272756e223a317d7d');
INSERT INTO public.mqttwall_state VALUES (3, 17179869185, 1, '\x7b2266696c746572223a22625756305a58497649773d3d222c22716f73223a322c226772616e746564223a327d');
INSERT INTO public.mqttwall_state VALUES (6, 0, 1, '\x7b22636c69656e74223a7b226c697374656e6572223a226d7174743a2f2f3132372e302e302e313a3230343830222c226964223a2261736c6565702d31222c22757365726e616d65223a22616e6e222c22757073747265616d223a226d61696e222c2261646472223a223132372e302e302e31222c2276657273696f6e223a347d2c2272656d6f7465223a223132372e302e302e313a3433303632222c226c6f63616c223a223132372e302e302e313a3230343830222c22657870697279223a343239343936373239352c2261776179223a22323032362d31322d33305430353a32383a35342e3532373037373434325a222c22757073747265616d5f616464726573736573223a5b226d7174743a2f2f3132372e302e302e313a3233303531225d2c22736861726564223a7b226c696e6b223a312c2272756e223a317d7d');
INSERT INTO public.mqttwall_state VALUES (3, 8589934592, 1, '\x009aefe1d6d86811069403101010011e100f0218210e0311100d0411100c0511100b0611100a0711100908111008091110070a1110060b1110050c1110040d1210030e1210020f121001101210baf1e1d6d86802012bdd8b010101001510');
INSERT INTO public.mqttwall_state VALUES (4, 4294967296, 1, '\x01c4af969e434ca99f8b3a586f0af08ce539fdf2d71ff4a1baa7eb5632b8bf497f61618f180d2d8520dab00412df9ce976a1b3d8fd3cde31f5cc43517f8418a053c200329f4732d7998c098146dae96d82d7053f83ec9ae094884282c7ddacb063e392c2749b6d1f02ff69d6cf7492c5210f5229c3991070166fb9d73e57c71e4e84e95f03c241c372d72a5a9a6cf2356e9e36fa2de033d248f0');
INSERT INTO public.mqttwall_state VALUES (4, 17179869185, 1, '\x7b2266696c746572223a225a6d786c5a58517649773d3d222c22716f73223a312c226772616e746564223a317d');
INSERT INTO public.mqttwall_state VALUES (5, 4294967296, 1, '\x012a8189ca446c1402d80615acabf5c326afe9be4c7f203141b4fe670752d8f1f4fc715cd7afdecade9a5118f0bc53ab55c7e98376a917b95f25cb2f2316b7e61ef9a19b98ad325cd548376daa506abe0b8663c1acefa0535314cc4d19f6b5071d504d988494312f6bd8d4e77b2d60bbe7dfe73f148253cd4510482d7ccd6c568e85d88a97fbd921bd668f13f63da1919fe59055872d6e7d1592');
INSERT INTO public.mqttwall_state VALUES (4, 0, 1, '\x7b22636c69656e74223a7b226c697374656e6572223a226d7174743a2f2f3132372e302e302e313a3230343830222c226964223a22646f6e65222c22757365726e616d65223a22616e6e222c22757073747265616d223a226d61696e222c2261646472223a223132372e302e302e31222c2276657273696f6e223a347d2c2272656d6f7465223a223132372e302e302e313a3433303932222c226c6f63616c223a223132372e302e302e313a3230343830222c22657870697279223a343239343936373239352c2261776179223a22323032362d31322d33305430353a32383a35342e35373635333835365a222c22757073747265616d5f616464726573736573223a5b226d7174743a2f2f3132372e302e302e313a3233303531225d2c22736861726564223a7b226c696e6b223a312c2272756e223a317d7d');
INSERT INTO public.mqttwall_state VALUES (5, 17179869185, 1, '\x7b2266696c746572223a225a6d786c5a58517649773d3d222c22716f73223a312c226772616e746564223a317d');
INSERT INTO public.mqttwall_state VALUES (6, 4294967296, 1, '\x01d200a0be119786257fc673c4665de3108144b4295170bfd8346edd74a9dd30c5886c6d1543d236b687ca774a80f913c2ca0581567a606ddb8bcb8f718f5250b0bcfb22b2703b8b2042f911ef1722e200015fe176e80047e4ad669b8ca4014f2c1ded73d7f7299ef85bb253d8aaccba8ee90a8f6e25b7d87313dfefe8b1a9d62db09de25a19468eca50ffa95af9feff5dea96fbb167917218a5');
INSERT INTO public.mqttwall_state VALUES (5, 0, 1, '\x7b22636c69656e74223a7b226c697374656e6572223a226d7174743a2f2f3132372e302e302e313a3230343830222c226964223a226d6964776179222c22757365726e616d65223a22616e6e222c22757073747265616d223a226d61696e222c2261646472223a223132372e302e302e31222c2276657273696f6e223a347d2c2272656d6f7465223a223132372e302e302e313a3433313032222c226c6f63616c223a223132372e302e302e313a3230343830222c22657870697279223a343239343936373239352c2261776179223a22323032362d31322d33305430353a32383a35342e3539313834353536375a222c22757073747265616d5f616464726573736573223a5b226d7174743a2f2f3132372e302e302e313a3233303531225d2c22736861726564223a7b226c696e6b223a312c2272756e223a317d7d');
INSERT INTO public.mqttwall_state VALUES (6, 17179869185, 1, '\x7b2266696c746572223a225a6d786c5a58517649773d3d222c22716f73223a312c226772616e746564223a317d');
INSERT INTO public.mqttwall_state VALUES (7, 4294967296, 1, '\x0116a8e25e5d232929adb2024052f5e2ac3f2807ebb037b6e1fe4ab88f39bc2f53562060fb5f9cf50fc57d9be31599878c3b9004972b2ec250bb74d6759fbae38e0f6be2c8a9aa4ecc1fb0313f63fd0b5f851f16c43a3343d74242363f34a9135d2eb7076812e3ed40ca6f01c87604ddda3dd678eca183b380cb1e068970731243fb6360220ac28c859f6aa8ac3238114c6866c32a6d31bdfb87');
INSERT INTO public.mqttwall_state VALUES (7, 17179869185, 1, '\x7b2266696c746572223a225a6d786c5a58517649773d3d222c22716f73223a312c226772616e746564223a317d');
INSERT INTO public.mqttwall_state VALUES (7, 0, 1, '\x7b22636c69656e74223a7b226c697374656e6572223a226d7174743a2f2f3132372e302e302e313a3230343830222c226964223a2261736c6565702d32222c22757365726e616d65223a22616e6e222c22757073747265616d223a226d61696e222c2261646472223a223132372e302e302e31222c2276657273696f6e223a347d2c2272656d6f7465223a223132372e302e302e313a3433303736222c226c6f63616c223a223132372e302e302e313a3230343830222c22657870697279223a343239343936373239352c2261776179223a22323032362d31322d33305430353a32383a35342e3534373738303632315a222c22757073747265616d5f616464726573736573223a5b226d7174743a2f2f3132372e302e302e313a3233303531225d2c22736861726564223a7b226c696e6b223a312c2272756e223a317d7d');
INSERT INTO public.mqttwall_state VALUES (6, 8589934592, 1, '\x00acf0e1d6d8680102d402000000010000fda90300b302');
INSERT INTO public.mqttwall_state VALUES (7, 8589934592, 1, '\x00acf0e1d6d8680102d402000000010000fcfe0200b302');
INSERT INTO public.mqttwall_state VALUES (4, 8589934592, 1, '\x00acf0e1d6d868030000020000010000f5ff0200');
INSERT INTO public.mqttwall_state VALUES (5, 8589934592, 1, '\x00acf0e1d6d8680300d40202020201bc0210010218100001000086920200b302');
INSERT INTO public.mqttwall_state VALUES (3, 21474836557, 1, '\x22fb14f78dd74069');
INSERT INTO public.mqttwall_state VALUES (1, 12884901888, 1, '\x5042f811b6b434ca53b57b7af3f688ccffd9f577fe0dab18');
SELECT pg_catalog.setval('public.mqttwall_leases_id_seq', 1, true);
SELECT pg_catalog.setval('public.mqttwall_sessions_id_seq', 7, true);
ALTER TABLE ONLY public.mqttwall_ended
    ADD CONSTRAINT mqttwall_ended_pkey PRIMARY KEY (lease);
ALTER TABLE ONLY public.mqttwall_files
    ADD CONSTRAINT mqttwall_files_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.mqttwall_leases
    ADD CONSTRAINT mqttwall_leases_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.mqttwall_locks
    ADD CONSTRAINT mqttwall_locks_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.mqttwall_rows
    ADD CONSTRAINT mqttwall_rows_pkey PRIMARY KEY (kind, session, key);
ALTER TABLE ONLY public.mqttwall_messages
    ADD CONSTRAINT mqttwall_messages_pkey PRIMARY KEY (kind, session, key);
ALTER TABLE ONLY public.mqttwall_notes
    ADD CONSTRAINT mqttwall_notes_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.mqttwall_sessions
    ADD CONSTRAINT mqttwall_sessions_digest_key UNIQUE (digest);
ALTER TABLE ONLY public.mqttwall_sessions
    ADD CONSTRAINT mqttwall_sessions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.mqttwall_state
    ADD CONSTRAINT mqttwall_state_pkey PRIMARY KEY (kind, session, key);
ALTER TABLE ONLY public.mqttwall_turns
    ADD CONSTRAINT mqttwall_turns_pkey PRIMARY KEY (lease, lane);
CREATE INDEX mqttwall_sessions_owner_claimed_in_idx ON public.mqttwall_sessions USING btree (owner, claimed_in);
CREATE INDEX mqttwall_sessions_owner_idx ON public.mqttwall_sessions USING btree (owner) WHERE (wanted_by IS NOT NULL);
CREATE INDEX mqttwall_sessions_substr_idx ON public.mqttwall_sessions USING btree (substr(client_id, 1, 512));
ALTER INDEX public.mqttwall_rows_pkey ATTACH PARTITION public.mqttwall_messages_pkey;
ALTER INDEX public.mqttwall_rows_pkey ATTACH PARTITION public.mqttwall_state_pkey;
ALTER TABLE ONLY public.mqttwall_turns
    ADD CONSTRAINT mqttwall_turns_lease_fkey FOREIGN KEY (lease) REFERENCES public.mqttwall_leases(id) ON DELETE CASCADE;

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
INSERT INTO public.mqttwall_messages VALUES (1, 1, 4, '\x7b22636c69656e745f6964223a2263616d657261222c22757365726e616d65223a22616e6e222c22757073747265616d223a226d61696e222c2274696d65223a22323032362d31322d32355431343a32303a32342e3530313732323232355a222c226361757365223a2262726f6b65722e72656675736564222c22636f6465223a3133352c226d657373616765223a224164616f6d4e6e5661416c6d62334a696157526b5a573441636d566d64584e6c5a413d3d227d');
INSERT INTO public.mqttwall_messages VALUES (1, 1, 2, '\x01f8a898d9d5680863616d6572612f611403000a746578742f706c61696e2600016b000176776974682070726f70657274696573');
INSERT INTO public.mqttwall_messages VALUES (2, 1, 2, '\x019caa98d9d568076d657465722f6100756e61636b6e6f776c6564676564');
INSERT INTO public.mqttwall_messages VALUES (2, 2, 2, '\x029caa98d9d568076d657465722f610072656c6561736564');
INSERT INTO public.mqttwall_messages VALUES (2, 3, 2, '\x01daaa98d9d568076d657465722f610030');
INSERT INTO public.mqttwall_messages VALUES (2, 4, 2, '\x01daaa98d9d568076d657465722f610031');
INSERT INTO public.mqttwall_messages VALUES (2, 5, 2, '\x01dcaa98d9d568076d657465722f610032');
INSERT INTO public.mqttwall_messages VALUES (2, 6, 2, '\x01dcaa98d9d568076d657465722f610033');
INSERT INTO public.mqttwall_messages VALUES (2, 7, 2, '\x01dcaa98d9d568076d657465722f610034');
INSERT INTO public.mqttwall_messages VALUES (2, 8, 2, '\x01dcaa98d9d568076d657465722f610035');
INSERT INTO public.mqttwall_messages VALUES (2, 9, 2, '\x01dcaa98d9d568076d657465722f610036');
INSERT INTO public.mqttwall_messages VALUES (2, 10, 2, '\x01dcaa98d9d568076d657465722f610037');
INSERT INTO public.mqttwall_messages VALUES (2, 11, 2, '\x01dcaa98d9d568076d657465722f610038');
INSERT INTO public.mqttwall_messages VALUES (2, 12, 2, '\x01dcaa98d9d568076d657465722f610039');
INSERT INTO public.mqttwall_messages VALUES (2, 13, 2, '\x01dcaa98d9d568076d657465722f61003130');
INSERT INTO public.mqttwall_messages VALUES (2, 14, 2, '\x01dcaa98d9d568076d657465722f61003131');
INSERT INTO public.mqttwall_messages VALUES (2, 15, 2, '\x01dcaa98d9d568076d657465722f61003132');
INSERT INTO public.mqttwall_messages VALUES (2, 16, 2, '\x01dcaa98d9d568076d657465722f61003133');
INSERT INTO public.mqttwall_messages VALUES (2, 17, 2, '\x01dcaa98d9d568076d657465722f61003134');
INSERT INTO public.mqttwall_messages VALUES (2, 18, 2, '\x01dcaa98d9d568076d657465722f61003135');
INSERT INTO public.mqttwall_messages VALUES (2, 19, 2, '\x01dcaa98d9d568076d657465722f61003136');
INSERT INTO public.mqttwall_messages VALUES (2, 20, 2, '\x01dcaa98d9d568076d657465722f61003137');
INSERT INTO public.mqttwall_messages VALUES (2, 21, 2, '\x01dcaa98d9d568076d657465722f61003138');
INSERT INTO public.mqttwall_messages VALUES (2, 22, 2, '\x01dcaa98d9d568076d657465722f61003139');
INSERT INTO public.mqttwall_messages VALUES (2, 1, 3, '\x01eeaa98d9d5680772656164696e67006669727374');
INSERT INTO public.mqttwall_messages VALUES (2, 2, 3, '\x02f6aa98d9d5680772656164696e67007365636f6e64');
INSERT INTO public.mqttwall_meta VALUES (1, 'ccb8b1ced2885249');
INSERT INTO public.mqttwall_sessions VALUES (1, '\x63616d657261', DEFAULT, 1, NULL, 2, NULL, NULL);
INSERT INTO public.mqttwall_sessions VALUES (2, '\x6d65746572', DEFAULT, 1, NULL, 3, NULL, NULL);
INSERT INTO public.mqttwall_state VALUES (1, 4294967296, 1, '\x01d0a9242e8744524dfe2312cca81c6ba6acad42f970b47d96664918b8bf0fb104ebec6091d7f5ff3e6227af21ad5da431266dd08b95dbf9ed12030d142c814e4ce12d38ccbb7fabdfd09b0baffa58e8c5050c959b5062264feef6a87245d277c16db78c218cfa4cc9c952840c2ef63b1d3db93f5d7fa1b75d564f64ed56bb58880529a33ad2cceef9aba6ea4832bc7ef32b0c758157d4df513f');
INSERT INTO public.mqttwall_state VALUES (1, 17179869185, 1, '\x7b2266696c746572223a22593246745a584a684c794d3d222c22716f73223a312c226772616e746564223a312c227265706c61795f6f776564223a747275657d');
INSERT INTO public.mqttwall_state VALUES (1, 0, 1, '\x7b22636c69656e74223a7b226c697374656e6572223a226d7174743a2f2f3132372e302e302e313a3233323131222c226964223a2263616d657261222c22757365726e616d65223a22616e6e222c22757073747265616d223a226d61696e222c2261646472223a223132372e302e302e31222c2276657273696f6e223a357d2c2272656d6f7465223a223132372e302e302e313a3535363938222c226c6f63616c223a223132372e302e302e313a3233323131222c22657870697279223a343239343936373239352c2261776179223a22323032362d31322d32355431343a32303a32342e3530313838373232355a227d');
INSERT INTO public.mqttwall_state VALUES (1, 8589934592, 1, '\x01f8a898d9d5680101340000d6a898d9d5680200009ce50100');
INSERT INTO public.mqttwall_state VALUES (1, 12884901888, 1, '\x55169410916ca982');
INSERT INTO public.mqttwall_state VALUES (2, 0, 1, '\x7b22636c69656e74223a7b226c697374656e6572223a226d7174743a2f2f3132372e302e302e313a3233323131222c226964223a226d65746572222c22757365726e616d65223a22616e6e222c22757073747265616d223a226d61696e222c2261646472223a223132372e302e302e31222c2276657273696f6e223a347d2c2272656d6f7465223a223132372e302e302e313a3535373036222c226c6f63616c223a223132372e302e302e313a3233323131222c22657870697279223a343239343936373239352c2277696c6c223a7b22716f73223a312c22746f706963223a22633352686448567a222c227061796c6f6164223a2262325a6d62476c755a513d3d227d7d');
INSERT INTO public.mqttwall_state VALUES (2, 4294967296, 1, '\x019603cb3425f23f141708eb14c131cd96ff9370946f664757af25102d0cb5a3317614a8f80664afc6c876913a8ca2f7002f09dfeeb901bb6e15918be1eb175d5ad2f4a5359a6908806bd859792687daedeaae25003b4620adf7cb5d83f372bea876ff136122860a2c8c35e567b538d9cd51f97118f4c1f7293b4e053b12feeafeb3a0cb418e110ebabd6b9ba742325d8a93b3e8df9e9281b2e7');
INSERT INTO public.mqttwall_state VALUES (2, 17179869185, 1, '\x7b2266696c746572223a22625756305a58497649773d3d222c22716f73223a322c226772616e746564223a322c227265706c61795f6f776564223a747275657d');
INSERT INTO public.mqttwall_state VALUES (2, 12884901888, 1, '\x97a7d7be968c0206');
INSERT INTO public.mqttwall_state VALUES (2, 8589934592, 1, '\x00dcaa98d9d56811069403101010011e100f0218210e0311100d0411100c0511100b0611100a0711100908111008091110070a1110060b1110050c1110040d1210030e1210020f121001101210f6aa98d9d56802012bdecb030101decb031510');
INSERT INTO public.mqttwall_state VALUES (2, 21474836557, 1, '\x22fb14f78dd74069');
INSERT INTO public.mqttwall_state VALUES (2, 17179869186, 1, '\x7b2266696c746572223a226232786b222c22716f73223a302c226772616e746564223a302c226c656176696e67223a747275657d');
SELECT pg_catalog.setval('public.mqttwall_leases_id_seq', 1, true);
SELECT pg_catalog.setval('public.mqttwall_sessions_id_seq', 2, true);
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

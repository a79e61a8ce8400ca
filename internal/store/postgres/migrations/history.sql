-- The clients' history belongs to no version of the schema: an older mqttwall leaves this table alone,
-- and backups leave it out.
CREATE TABLE mqttwall_history (
    id        bigint GENERATED ALWAYS AS IDENTITY,
    bucket    smallint NOT NULL,
    client_id bytea NOT NULL,
    event     bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON mqttwall_history (bucket, client_id);
-- A table needs a key for its deletions to be replicated logically.
ALTER TABLE mqttwall_history ADD PRIMARY KEY (id);

-- Times are microseconds since the Unix epoch. A number of -1 means none.
-- Every table about entities leads with the key, so it can be sharded by key.

CREATE TABLE inorder_machines (
    name       text PRIMARY KEY,
    group_name text NOT NULL,    -- '' until a consumer binds the machine
    mode       text NOT NULL,
    key_fields text NOT NULL,
    handled    integer NOT NULL, -- 1 if handlers feed it
    rules      bigint NOT NULL,  -- rises whenever the definition changes
    definition text NOT NULL
);

CREATE TABLE inorder_entities (
    key      bytea NOT NULL,
    machine  text /*pg: COLLATE "C" */ NOT NULL,
    state    text NOT NULL,
    version  bigint NOT NULL,  -- rises with whatever outdates a running handler
    revision bigint NOT NULL,  -- rises with every write, parking included
    seq      bigint NOT NULL,  -- last number consumed
    high     bigint NOT NULL,  -- highest number seen
    floor    bigint NOT NULL,  -- imported or pruned position; in arrival mode, a time
    epoch    bigint NOT NULL,  -- time of the last reset, or 0
    place    bigint NOT NULL,  -- arrival mode: hash of the latest topic and partition
    pos      bigint NOT NULL,  -- arrival mode: the latest offset there
    waiting  integer NOT NULL, -- 1 if inorder_waits has a row
    PRIMARY KEY (key, machine)
) /*pg: WITH (fillfactor = 70) */ /*sqlite: WITHOUT ROWID */;

CREATE TABLE inorder_history (
    key         bytea NOT NULL,
    machine     text /*pg: COLLATE "C" */ NOT NULL,
    type        text NOT NULL,
    from_state  text NOT NULL,
    to_state    text NOT NULL,
    outcome     text NOT NULL,
    version     bigint NOT NULL, -- orders an entity's rows
    epoch       bigint NOT NULL,
    seq         bigint NOT NULL,
    probe       bigint NOT NULL, -- where repeats look: the number, or in arrival mode a hash
    fingerprint bigint NOT NULL,
    at          bigint NOT NULL
    /*sqlite: , PRIMARY KEY (key, machine, probe, fingerprint, version) */
) /*sqlite: WITHOUT ROWID */;
/*pg: CREATE INDEX inorder_history_probe ON inorder_history (key, machine, probe, fingerprint); */

-- One row for each entity with parked events: what stops it, and its timer.
CREATE TABLE inorder_waits (
    key        bytea NOT NULL,
    machine    text /*pg: COLLATE "C" */ NOT NULL,
    kind       text NOT NULL,
    cause      text NOT NULL,
    head_type  text NOT NULL,
    head_seq   bigint NOT NULL,
    head       bigint NOT NULL, -- fingerprint of the first parked event
    parked     bigint NOT NULL,
    since      bigint NOT NULL,
    attempts   bigint NOT NULL,
    wake_at    bigint NOT NULL, -- when any consumer may claim it; 0 is never
    owner      bigint NOT NULL, -- the consumer that has it until wake_at, or 0
    overdue_at bigint NOT NULL, -- when the gap timed out, or 0
    rules      bigint NOT NULL, -- the machine's rules it was judged by, if they matter
    PRIMARY KEY (key, machine)
);
CREATE INDEX inorder_waits_wake ON inorder_waits (machine, wake_at) WHERE wake_at > 0;
CREATE INDEX inorder_waits_overdue ON inorder_waits (machine, overdue_at) WHERE overdue_at > 0;
CREATE INDEX inorder_waits_rules ON inorder_waits (machine, rules) WHERE rules > 0;

CREATE TABLE inorder_parked (
    key         bytea NOT NULL,
    machine     text /*pg: COLLATE "C" */ NOT NULL,
    rank        bigint NOT NULL, -- events drain by rank, then by arrival
    arrival     bigint NOT NULL,
    seq         bigint NOT NULL,
    probe       bigint NOT NULL,
    fingerprint bigint NOT NULL,
    at          bigint NOT NULL,
    type        text NOT NULL,
    verdict     text NOT NULL,   -- the outcome, if it is already decided
    envelope    bytea NOT NULL,  -- JSON: the record's position, key and headers
    value       bytea NOT NULL,
    PRIMARY KEY (key, machine, rank, arrival)
);
CREATE INDEX inorder_parked_unnumbered ON inorder_parked (probe) WHERE seq < 0;

CREATE TABLE inorder_rejected (
    key         bytea NOT NULL,
    machine     text /*pg: COLLATE "C" */ NOT NULL,
    probe       bigint NOT NULL,
    arrival     bigint NOT NULL,
    seq         bigint NOT NULL,
    fingerprint bigint NOT NULL,
    epoch       bigint NOT NULL,
    version     bigint NOT NULL, -- of its history row, or 0 if it consumed no number
    at          bigint NOT NULL,
    type        text NOT NULL,
    reason      text NOT NULL,
    cause       text NOT NULL,
    envelope    bytea NOT NULL,
    value       bytea NOT NULL,
    PRIMARY KEY (key, machine, probe, fingerprint, arrival)
);

CREATE TABLE inorder_malformed (
    digest   bytea NOT NULL, -- of position and content, so a redelivery is kept once
    machine  text NOT NULL,
    key      bytea NOT NULL, -- key, type and seq are those that could be read
    type     text NOT NULL,
    seq      bigint NOT NULL,
    at       bigint NOT NULL,
    cause    text NOT NULL,
    envelope bytea NOT NULL,
    value    bytea NOT NULL,
    PRIMARY KEY (digest, machine)
);

CREATE TABLE inorder_violations (
    key     bytea NOT NULL,
    machine text /*pg: COLLATE "C" */ NOT NULL,
    kind    text NOT NULL,
    type    text NOT NULL,
    state   text NOT NULL,
    detail  text NOT NULL,
    seq     bigint NOT NULL,
    at      bigint NOT NULL
);
CREATE INDEX inorder_violations_key ON inorder_violations (key, machine);

CREATE TABLE inorder_skips (
    key      bytea NOT NULL,
    machine  text /*pg: COLLATE "C" */ NOT NULL,
    epoch    bigint NOT NULL,
    from_seq bigint NOT NULL,
    to_seq   bigint NOT NULL,
    at       bigint NOT NULL,
    PRIMARY KEY (key, machine, epoch, from_seq)
);

-- Operators' requests and what came of them, and gaps skipped on their timeout.
CREATE TABLE inorder_repairs (
    id           /*pg: bigint GENERATED ALWAYS AS IDENTITY */ /*sqlite: integer */ PRIMARY KEY,
    key          bytea NOT NULL,
    machine      text /*pg: COLLATE "C" */ NOT NULL,
    action       text NOT NULL,
    reason       text NOT NULL,
    result       text NOT NULL,
    version      bigint NOT NULL, -- of the entity, as the operator saw it
    requested_at bigint NOT NULL,
    done_at      bigint NOT NULL  -- 0 until a consumer has carried it out
);
CREATE INDEX inorder_repairs_key ON inorder_repairs (key, machine);
CREATE INDEX inorder_repairs_pending ON inorder_repairs (machine, id) WHERE done_at = 0;
CREATE UNIQUE INDEX inorder_repairs_once ON inorder_repairs (key, machine, action) WHERE done_at = 0;

CREATE TABLE inorder_checkpoints (
    group_name text NOT NULL,
    topic      text NOT NULL,
    part       bigint NOT NULL,
    topic_id   text NOT NULL,
    pos        bigint NOT NULL,
    PRIMARY KEY (group_name, topic, part)
);

/*pg:
-- Lets a check inside a pipeline abort it before its COMMIT is reached.
CREATE FUNCTION inorder_require(ok boolean, code text, message text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT ok THEN
        RAISE EXCEPTION USING ERRCODE = code, MESSAGE = message;
    END IF;
END $$;

-- Makes batches that share rows take turns. The wait is bounded so that one
-- stuck holder cannot stop everyone. Returns how long it was.
CREATE FUNCTION inorder_take_turn(turn bigint) RETURNS interval
LANGUAGE plpgsql SET lock_timeout = '150ms' AS $$
DECLARE
    asked timestamptz := clock_timestamp();
BEGIN
    PERFORM pg_advisory_xact_lock(turn);
    RETURN clock_timestamp() - asked;
EXCEPTION WHEN lock_not_available OR query_canceled THEN
    RETURN clock_timestamp() - asked;
END $$;
*/

-- The last number that Append gave each entity. Its row lock orders writers.
CREATE TABLE inorder_numbers (
    key   bytea NOT NULL,
    topic text /*pg: COLLATE "C" */ NOT NULL,
    seq   bigint NOT NULL,
    PRIMARY KEY (key, topic)
) /*pg: WITH (fillfactor = 70) */ /*sqlite: WITHOUT ROWID */;

-- Records that a relay has yet to publish. An entity's ids rise with its numbers.
CREATE TABLE inorder_outbox (
    id       /*pg: bigint GENERATED ALWAYS AS IDENTITY */ /*sqlite: integer PRIMARY KEY AUTOINCREMENT */,
    seq      bigint NOT NULL,
    at       bigint NOT NULL,
    topic    text /*pg: COLLATE "C" */ NOT NULL,
    key      bytea NOT NULL,
    type     text NOT NULL,
    event_id bytea NOT NULL,
    headers  bytea NOT NULL, -- JSON, or empty
    value    bytea NOT NULL
    /*pg: , PRIMARY KEY (topic, id) */
) /*pg: WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000) */;
/*sqlite: CREATE INDEX inorder_outbox_topic ON inorder_outbox (topic, id); */

-- Entities whose first record the broker did not take. The relay passes them by.
CREATE TABLE inorder_outbox_stuck (
    topic    text /*pg: COLLATE "C" */ NOT NULL,
    key      bytea NOT NULL,
    id       bigint NOT NULL,
    since    bigint NOT NULL,
    retry_at bigint NOT NULL,
    cause    text NOT NULL,
    PRIMARY KEY (topic, key)
);

-- Which relay has a topic. A lease only spares duplicates; order never rests on it.
CREATE TABLE inorder_outbox_leases (
    topic text /*pg: COLLATE "C" */ PRIMARY KEY,
    owner bigint NOT NULL,
    until bigint NOT NULL
);

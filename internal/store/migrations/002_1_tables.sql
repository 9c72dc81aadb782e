-- Creating the new tables

-- Times are microseconds since 1970. A number of -1 means none. Every table about
-- entities leads with the key, so it can be sharded by key, and has a primary key
-- of under 2,700 bytes. No partial index is needed for a right result.
--
-- source is the producer that numbered an event, or empty if the machine has just
-- one. A source's parked events are in one line, or if others may pass them in one
-- for each type: apart is that type, or empty. wide is a position that is no 64-bit
-- number, as bytes that sort like it, or empty.

ALTER TABLE inorder_entities RENAME TO inorder_old_entities;
ALTER TABLE inorder_history RENAME TO inorder_old_history;
ALTER TABLE inorder_waits RENAME TO inorder_old_waits;
ALTER TABLE inorder_parked RENAME TO inorder_old_parked;
ALTER TABLE inorder_rejected RENAME TO inorder_old_rejected;
ALTER TABLE inorder_violations RENAME TO inorder_old_violations;
ALTER TABLE inorder_skips RENAME TO inorder_old_skips;

/*sqlite:
-- Whatever referred to those tables now has their new names.
INSERT INTO inorder_checks (unused) SELECT count(*) = 0 FROM sqlite_schema
WHERE instr(sql, '"inorder_old_') AND (type = 'trigger' OR substr(tbl_name, 1, 12) <> 'inorder_old_');
*/

-- What all consumers of a machine must agree on.
CREATE TABLE inorder_bindings (
    machine    text /*pg: COLLATE "C" */ PRIMARY KEY,
    group_name text NOT NULL,    -- '' until a consumer binds the machine
    mode       text NOT NULL,
    key_fields text NOT NULL,
    handled    integer NOT NULL, -- 1 if handlers feed it
    looks_up   integer NOT NULL, -- 1 if its latest consumer has an OnUnseen hook
    clears     integer NOT NULL DEFAULT 0, -- the same for OnRebuild
    erases     integer NOT NULL DEFAULT 0, -- and for OnForget
    inherits   integer NOT NULL DEFAULT 0, -- 1 if it has no spans yet, and is wherever its group is
    era        bigint NOT NULL DEFAULT 0,  -- what was decided in another does not commit
    round      bigint NOT NULL DEFAULT 0,  -- how often its entities were all removed
    stage      text NOT NULL DEFAULT '',   -- of a rebuild or a drop
    secret     bytea             -- keys the digests in inorder_forgotten
);

-- Most entities have nothing after steps, and NULL takes no room.
-- Rows grow, and the free half of each page lets them do so in place. On SQLite too they lie
-- in the order they came, so that those under way share pages whatever their keys.
CREATE TABLE inorder_entities (
    version   bigint NOT NULL, -- rises with whatever outdates a running handler
    revision  bigint NOT NULL, -- rises with every write, parking included
    seq       bigint NOT NULL, -- the last number used up
    key       bytea NOT NULL,
    machine   text /*pg: COLLATE "C" */ NOT NULL,
    state     text NOT NULL,
    steps     bytea NOT NULL,  -- the latest history, packed
    high      bigint,          -- the highest number seen, if that is not seq
    archived  bigint,          -- the highest number of this numbering in inorder_history
    waiting   bigint,          -- 1 if inorder_waits has a row with neither source nor apart
    others    bigint,          -- 1 if it may have other rows
    timed     bigint,          -- 1 if inorder_deadlines has rows
    unknown   bigint,          -- 1: its number, until the next event; 2: all, until OnUnseen answers
    floor     bigint,          -- the number up to which no step remembers its events
    old_floor bigint,          -- the same, but only for records written before floor_at
    floor_at  bigint,          -- a time after all the events that no step remembers
    reset_at  bigint,          -- when its numbering last started afresh
    place     bigint,          -- without numbers: a hash of the latest topic and partition
    pos       bigint,          -- without numbers: the latest offset there
    seen      bigint,          -- without numbers: its fingerprints in inorder_seen
    wide      bytea,           -- the last position used up
    sources   bytea,           -- its first named sources, packed
    data      bytea,           -- what its handlers keep with it
    CONSTRAINT inorder_entities_id PRIMARY KEY (key, machine)
) /*pg: WITH (fillfactor = 50) */;

-- The named sources that their entity's row has no room for. They change only under that row.
CREATE TABLE inorder_sources (
    version bigint NOT NULL, -- the entity's when the source last moved on
    key     bytea NOT NULL,
    machine text /*pg: COLLATE "C" */ NOT NULL,
    source  bytea NOT NULL,
    packed  bytea NOT NULL,  -- its numbering and latest history
    PRIMARY KEY (key, machine, source)
) /*pg: WITH (fillfactor = 50) */ /*sqlite: WITHOUT ROWID */;

-- Runs of steps that have left their row. The primary key has them in order.
CREATE TABLE inorder_history (
    reset_at bigint NOT NULL, -- of their numbering
    low      bigint NOT NULL, -- the lowest number that they use up
    high     bigint NOT NULL, -- the highest that they, or earlier steps, do
    version  bigint NOT NULL, -- of the last
    oldest   bigint NOT NULL, -- the earliest time of one that is not pruned, or 0
    key      bytea NOT NULL,
    machine  text /*pg: COLLATE "C" */ NOT NULL,
    source   bytea NOT NULL DEFAULT /*pg: '' */ /*sqlite: x'' */,
    steps    bytea NOT NULL,
    CONSTRAINT inorder_history_id PRIMARY KEY (key, machine, source, reset_at, high, version)
) /*sqlite: WITHOUT ROWID */;

-- The events without numbers that an entity has had, apart from those in its row.
CREATE TABLE inorder_seen (
    bucket       bigint NOT NULL,
    key          bytea NOT NULL,
    machine      text /*pg: COLLATE "C" */ NOT NULL,
    fingerprints bytea NOT NULL, -- of eight bytes each
    PRIMARY KEY (key, machine, bucket)
) /*pg: WITH (fillfactor = 70) */ /*sqlite: WITHOUT ROWID */;

-- One row for each line of parked events: what stops it, and its timer.
CREATE TABLE inorder_waits (
    key        bytea NOT NULL,
    machine    text /*pg: COLLATE "C" */ NOT NULL,
    source     bytea NOT NULL DEFAULT /*pg: '' */ /*sqlite: x'' */,
    apart      text /*pg: COLLATE "C" */ NOT NULL DEFAULT '',
    alike      text /*pg: COLLATE "C" */ NOT NULL DEFAULT '', -- the same for lines that wait alike; empty for the entity's own
    arrival    bigint NOT NULL DEFAULT 0, -- of the first parked event
    kind       text NOT NULL,
    cause      text NOT NULL,
    head_type  text NOT NULL,
    stamps     text /*pg: COLLATE "C" */ NOT NULL, -- of the definitions that agree, if another might not
    head_seq   bigint NOT NULL,
    head       bigint NOT NULL, -- the fingerprint of the first parked event
    parked     bigint NOT NULL,
    since      bigint NOT NULL,
    attempts   bigint NOT NULL, -- failures of the call that it waits to repeat
    wake_at    bigint NOT NULL, -- when any consumer may claim it; 0 is never
    owner      bigint NOT NULL, -- the consumer that has it until wake_at, or 0
    timed_out  bigint NOT NULL, -- 1 once its gap has been counted as a timeout
    overdue_at bigint NOT NULL, -- when nothing more could be done about that, or 0
    CONSTRAINT inorder_waits_id PRIMARY KEY (key, machine, source, apart)
);
CREATE INDEX inorder_waits_by_arrival ON inorder_waits (key, machine, alike, arrival) WHERE alike > '';
CREATE INDEX inorder_waits_by_wake ON inorder_waits (machine, wake_at) WHERE wake_at > 0;
CREATE INDEX inorder_waits_by_overdue ON inorder_waits (machine, overdue_at) WHERE overdue_at > 0;
CREATE INDEX inorder_waits_by_stamps ON inorder_waits (machine, stamps) WHERE stamps > '';

CREATE TABLE inorder_parked (
    key         bytea NOT NULL,
    machine     text /*pg: COLLATE "C" */ NOT NULL,
    source      bytea NOT NULL DEFAULT /*pg: '' */ /*sqlite: x'' */,
    apart       text /*pg: COLLATE "C" */ NOT NULL DEFAULT '',
    wide        bytea NOT NULL DEFAULT /*pg: '' */ /*sqlite: x'' */,
    rank        bigint NOT NULL, -- events drain by rank and arrival
    arrival     bigint NOT NULL,
    seq         bigint NOT NULL, -- -3 if a deadline raised it
    fingerprint bigint NOT NULL,
    digest      bigint NOT NULL, -- with no seq: more of the fingerprint's hash
    at          bigint NOT NULL,
    deferred_at bigint NOT NULL DEFAULT 0, -- when the state first did not allow it yet
    skips       bigint NOT NULL, -- how often an operator gave up on it
    compensated bigint NOT NULL, -- 1 if the rejection hook has committed for it
    anonymous   bigint NOT NULL, -- 1 if it has no id, and may yet prove a twin
    type        text NOT NULL,
    verdict     text NOT NULL,   -- the outcome, if it is already decided
    envelope    bytea NOT NULL,  -- JSON: the record's position, key and headers
    value       bytea NOT NULL,
    CONSTRAINT inorder_parked_id PRIMARY KEY (key, machine, source, apart, rank, arrival)
);

CREATE TABLE inorder_rejected (
    key         bytea NOT NULL,
    machine     text /*pg: COLLATE "C" */ NOT NULL,
    source      bytea NOT NULL DEFAULT /*pg: '' */ /*sqlite: x'' */,
    wide        bytea NOT NULL DEFAULT /*pg: '' */ /*sqlite: x'' */,
    seq         bigint NOT NULL,
    fingerprint bigint NOT NULL,
    digest      bigint NOT NULL,
    arrival     bigint NOT NULL,
    reset_at    bigint NOT NULL,
    after       bigint NOT NULL, -- the entity's version before it
    has_step    bigint NOT NULL, -- 1 if history has it, at the next version
    compensated bigint NOT NULL,
    at          bigint NOT NULL,
    type        text NOT NULL,
    reason      text NOT NULL,
    cause       text NOT NULL,
    envelope    bytea NOT NULL,
    value       bytea NOT NULL,
    CONSTRAINT inorder_rejected_id PRIMARY KEY (key, machine, source, seq, fingerprint, arrival)
);

CREATE TABLE inorder_violations (
    key     bytea NOT NULL,
    machine text /*pg: COLLATE "C" */ NOT NULL,
    source  bytea NOT NULL DEFAULT /*pg: '' */ /*sqlite: x'' */,
    kind    text NOT NULL,
    type    text NOT NULL,
    state   text NOT NULL,
    detail  text NOT NULL,
    serial  bigint NOT NULL, -- orders an entity's rows
    seq     bigint NOT NULL,
    at      bigint NOT NULL,
    CONSTRAINT inorder_violations_id PRIMARY KEY (key, machine, serial)
);

CREATE TABLE inorder_skips (
    key      bytea NOT NULL,
    machine  text /*pg: COLLATE "C" */ NOT NULL,
    source   bytea NOT NULL DEFAULT /*pg: '' */ /*sqlite: x'' */,
    reset_at bigint NOT NULL,
    from_seq bigint NOT NULL,
    to_seq   bigint NOT NULL,
    at       bigint NOT NULL,
    CONSTRAINT inorder_skips_id PRIMARY KEY (key, machine, source, reset_at, from_seq)
);

-- What is due to an entity for staying in its state: an event, or its removal.
CREATE TABLE inorder_deadlines (
    key     bytea NOT NULL,
    machine text /*pg: COLLATE "C" */ NOT NULL,
    event   text /*pg: COLLATE "C" */ NOT NULL, -- '' for removal
    version bigint NOT NULL, -- the entity's when the clock started
    since   bigint NOT NULL,
    due_at  bigint NOT NULL,
    wake_at bigint NOT NULL, -- as in inorder_waits
    owner   bigint NOT NULL,
    raised  bigint NOT NULL, -- 1 once its event has been
    PRIMARY KEY (key, machine, event)
);
CREATE INDEX inorder_deadlines_by_wake ON inorder_deadlines (machine, wake_at) WHERE wake_at > 0;

-- Keyed hashes of the keys that were erased.
CREATE TABLE inorder_forgotten (
    digest  bytea NOT NULL,
    machine text /*pg: COLLATE "C" */ NOT NULL,
    at      bigint NOT NULL,
    PRIMARY KEY (digest, machine)
) /*sqlite: WITHOUT ROWID */;

-- What inorder_numbers had of those keys.
CREATE TABLE inorder_forgotten_numbers (
    digest bytea NOT NULL,
    topic  text /*pg: COLLATE "C" */ NOT NULL,
    seq    bigint NOT NULL,
    PRIMARY KEY (digest, topic)
) /*sqlite: WITHOUT ROWID */;

-- Where a group resumes.
CREATE TABLE inorder_progress (
    group_name text NOT NULL,
    topic      text NOT NULL,
    part       bigint NOT NULL,
    topic_id   text NOT NULL,
    pos        bigint NOT NULL,
    term       bigint NOT NULL, -- of the leader that wrote the record before pos, or 0
    PRIMARY KEY (group_name, topic, part)
);

-- The offsets that a machine has consumed, from low up to pos. A partition has more than
-- one span only if the group was moved by hand.
CREATE TABLE inorder_spans (
    machine  text /*pg: COLLATE "C" */ NOT NULL,
    round    bigint NOT NULL,
    topic    text NOT NULL,
    part     bigint NOT NULL,
    low      bigint NOT NULL,
    topic_id text NOT NULL,
    pos      bigint NOT NULL,
    term     bigint NOT NULL,
    PRIMARY KEY (machine, round, topic, part, low)
);

-- The offsets that the rebuild which starts a round reads again, from low up to cut.
CREATE TABLE inorder_rebuilds (
    machine  text /*pg: COLLATE "C" */ NOT NULL,
    round    bigint NOT NULL,
    topic    text NOT NULL,
    part     bigint NOT NULL,
    topic_id text NOT NULL,
    low      bigint NOT NULL,
    cut      bigint NOT NULL,
    term     bigint NOT NULL, -- of the last of them, as it was read
    PRIMARY KEY (machine, round, topic, part)
);

-- The records among those whose handlers had never committed, and their events.
CREATE TABLE inorder_unhandled (
    machine     text /*pg: COLLATE "C" */ NOT NULL,
    round       bigint NOT NULL,
    hash        bigint NOT NULL,
    compensated bigint NOT NULL, -- 1 if the rejection hook had
    PRIMARY KEY (machine, round, hash)
) /*sqlite: WITHOUT ROWID */;

-- The ways in which a machine's entities have moved that no record holds.
CREATE TABLE inorder_unrecorded (
    machine text /*pg: COLLATE "C" */ NOT NULL,
    way     text /*pg: COLLATE "C" */ NOT NULL,
    PRIMARY KEY (machine, way)
);

-- The files that `inorder replay` has given a machine, by which one that has grown is known.
CREATE TABLE inorder_replays (
    machine text /*pg: COLLATE "C" */ NOT NULL,
    digest  text NOT NULL,
    records bigint NOT NULL,
    PRIMARY KEY (machine, digest)
);

-- Logs that lost records after they had been read.
CREATE TABLE inorder_truncations (
    machine  text /*pg: COLLATE "C" */ NOT NULL,
    topic    text NOT NULL,
    part     bigint NOT NULL,
    from_pos bigint NOT NULL,
    to_pos   bigint NOT NULL,
    at       bigint NOT NULL,
    PRIMARY KEY (machine, topic, part, from_pos, to_pos)
);

CREATE INDEX inorder_malformed_by_key ON inorder_malformed (key, machine);

ALTER TABLE inorder_repairs ADD COLUMN source bytea NOT NULL DEFAULT /*pg: '' */ /*sqlite: x'' */;
ALTER TABLE inorder_repairs ADD COLUMN pending integer; -- 1, or NULL once it is done
UPDATE inorder_repairs SET pending = 1 WHERE done_at = 0;
DROP INDEX inorder_repairs_key;
DROP INDEX inorder_repairs_once;
CREATE UNIQUE INDEX inorder_repairs_once ON inorder_repairs (key, machine, source, action, pending);

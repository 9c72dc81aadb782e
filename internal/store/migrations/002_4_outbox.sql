-- Converting the outbox

-- The transaction that wrote each record, by which a relay finds new ones without
-- reading past deleted ones. SQLite has one writer, so there ids tell as much.
/*pg: ALTER TABLE inorder_outbox ADD COLUMN xid xid8 NOT NULL DEFAULT '0';
ALTER TABLE inorder_outbox ALTER COLUMN xid SET DEFAULT pg_current_xact_id();
CREATE INDEX inorder_outbox_xid ON inorder_outbox (xid); */

-- Version 1 kept a stuck key's later records under '~TOPIC KEY'. Renaming a column
-- of the leases stops its relays, which would go on doing so.
ALTER TABLE inorder_outbox_leases RENAME COLUMN until TO expires;
UPDATE inorder_outbox SET topic = substr(topic, 2, /*pg: strpos */ /*sqlite: instr */ (topic, ' ') - 2) WHERE topic >= '~';

-- One that was just about to would put records where no relay looks.
/*pg: CREATE FUNCTION inorder_refuse_format_1() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the store was upgraded to format 2; upgrade inorder in this process';
END $$; */
CREATE TRIGGER inorder_outbox_format_1 BEFORE UPDATE OF topic ON inorder_outbox FOR EACH ROW WHEN (NEW.topic >= '~')
/*pg: EXECUTE FUNCTION inorder_refuse_format_1(); */
/*sqlite: BEGIN SELECT RAISE(ABORT, 'the store was upgraded to format 2; upgrade inorder in this process'); END; */

-- How often a stuck key was freed. When it rises, relays go back for the records
-- that they have passed.
CREATE TABLE inorder_outbox_freed (
    topic text /*pg: COLLATE "C" */ PRIMARY KEY,
    times bigint NOT NULL
);

-- One row: how many standbys must have a record before it is published. It outlasts
-- a relay, and so does the knowledge of a standby that is disconnected.
CREATE TABLE inorder_outbox_standbys (
    id       integer PRIMARY KEY CHECK (id = 1),
    timeline text NOT NULL,
    awaited  integer NOT NULL
);

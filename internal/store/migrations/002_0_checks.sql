-- Locking and checking the old tables

/*pg:
DO $$
DECLARE
    replaced regclass[] := ARRAY['inorder_entities', 'inorder_history', 'inorder_waits', 'inorder_parked',
        'inorder_rejected', 'inorder_violations', 'inorder_skips'];
    altered regclass[] := ARRAY['inorder_machines', 'inorder_checkpoints', 'inorder_repairs', 'inorder_outbox',
        'inorder_outbox_leases'];
    patience text := current_setting('lock_timeout');
    awaited regclass := 'inorder_entities';
    next regclass;
    obstacles text;
BEGIN
    IF current_setting('server_version_num')::integer < 130000 THEN
        RAISE EXCEPTION 'inorder needs PostgreSQL 13 or later, and this server is %', current_setting('server_version');
    END IF;

    -- Others take these tables in any order. So wait for one while holding none,
    -- and let go of all, before anyone looks for a deadlock, if another is busy.
    LOOP
        next := NULL;
        BEGIN
            EXECUTE format('LOCK TABLE %s', awaited);
            SET LOCAL lock_timeout = '50ms';
            FOREACH next IN ARRAY replaced || altered LOOP
                EXECUTE format('LOCK TABLE %s', next);
            END LOOP;
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF next IS NULL THEN
                RAISE;
            END IF;
            awaited := next;
        END;
    END LOOP;
    PERFORM set_config('lock_timeout', patience, true);

    SELECT string_agg(DISTINCT pg_describe_object(classid, objid, 0), ', ') INTO obstacles FROM pg_depend
    WHERE refclassid = 'pg_class'::regclass AND refobjid = ANY (replaced)
        AND (deptype = 'n' OR deptype = 'a' AND classid IN ('pg_trigger'::regclass, 'pg_policy'::regclass));
    IF obstacles IS NOT NULL THEN
        RAISE EXCEPTION 'the upgrade replaces tables that these depend on: %; drop them and migrate again',
            replace(obstacles, 'rule _RETURN on ', '');
    END IF;
END $$;

-- Each range of keys must be read by index, whatever the statistics say.
SET LOCAL enable_seqscan = off;
SET LOCAL enable_bitmapscan = off;
SET LOCAL jit = off;
*/

/*sqlite:
-- The sqlite3 shell carries on after an error. So each check that passes leaves a
-- row here, and the last statement rolls everything back unless all are there.
CREATE TEMP TABLE inorder_checks (
    recent CONSTRAINT "this script needs SQLite 3.44 or later" CHECK (recent),
    unused CONSTRAINT "the upgrade replaces tables that a view, trigger or foreign key of yours depends on; drop it and migrate again" CHECK (unused),
    whole  CONSTRAINT "a step failed, so nothing was changed" CHECK (whole)
);
INSERT INTO inorder_checks (recent) SELECT CAST(substr(sqlite_version(), 3) AS integer) >= 44;
*/

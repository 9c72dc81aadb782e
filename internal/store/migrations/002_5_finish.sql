-- Dropping the old tables

/*pg:
-- Each new table gets the owner and the grants of the one that did its job.
DO $$
DECLARE
    t record;
    g record;
BEGIN
    FOR t IN
        SELECT 'inorder_' || name AS name, o.relowner, o.relacl
        FROM (VALUES ('old_entities', '{entities, sources, seen}'::text[]), ('old_history', '{history, forgotten, unrecorded}'),
                ('old_waits', '{waits, deadlines}'), ('old_parked', '{parked}'), ('old_rejected', '{rejected}'),
                ('old_violations', '{violations, truncations}'), ('old_skips', '{skips}'), ('machines', '{bindings}'),
                ('checkpoints', '{progress, spans, rebuilds, unhandled, replays}'), ('outbox_leases', '{outbox_freed, outbox_standbys}'),
                ('numbers', '{forgotten_numbers}')
            ) AS heirs (former, names), unnest(names) AS name, pg_class AS o
        WHERE o.oid = to_regclass('inorder_' || former)
    LOOP
        EXECUTE format('ALTER TABLE %I OWNER TO %s', t.name, t.relowner::regrole);
        FOR g IN SELECT * FROM aclexplode(t.relacl) WHERE grantee <> t.relowner LOOP
            EXECUTE format('GRANT %s ON %I TO %s %s', g.privilege_type, t.name,
                CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END,
                CASE WHEN g.is_grantable THEN 'WITH GRANT OPTION' END);
        END LOOP;
    END LOOP;
    EXECUTE format('ALTER FUNCTION inorder_refuse_format_1 OWNER TO %s', t.relowner::regrole);
END $$;

SET LOCAL enable_seqscan TO DEFAULT;
SET LOCAL enable_bitmapscan TO DEFAULT;
SET LOCAL jit TO DEFAULT;
*/

/*sqlite:
INSERT INTO inorder_checks (whole)
SELECT (SELECT count(*) FROM inorder_entities) = (SELECT count(*) FROM inorder_old_entities)
    AND (SELECT count(*) FROM inorder_waits) = (SELECT count(*) FROM inorder_old_waits)
    AND (SELECT count(*) FROM inorder_parked) = (SELECT count(*) FROM inorder_old_parked)
    AND (SELECT count(*) FROM inorder_rejected) = (SELECT count(*) FROM inorder_old_rejected)
    AND (SELECT count(*) FROM inorder_violations) = (SELECT count(*) FROM inorder_old_violations)
    AND (SELECT count(*) FROM inorder_skips) = (SELECT count(*) FROM inorder_old_skips)
    AND EXISTS (SELECT 1 FROM inorder_history) = EXISTS (SELECT 1 FROM inorder_old_history);
*/

DROP TABLE inorder_old_entities;
DROP TABLE inorder_old_history;
DROP TABLE inorder_old_waits;
DROP TABLE inorder_old_parked;
DROP TABLE inorder_old_rejected;
DROP TABLE inorder_old_violations;
DROP TABLE inorder_old_skips;

/*sqlite:
INSERT OR ROLLBACK INTO inorder_checks (whole) SELECT count(*) = 3 FROM inorder_checks;
DROP TABLE inorder_checks;
*/

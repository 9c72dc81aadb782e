-- Converting entities and their history

-- Ten steps make a block. Each is written in full: its flags, then its version,
-- number and time as a zero byte and eight more, and all three names.
INSERT INTO inorder_history (key, machine, reset_at, low, high, version, oldest, steps)
SELECT key, machine, epoch, coalesce(min(nullif(seq, -1)), 9223372036854775807), max(high), max(version), min(at),
    /*pg: string_agg(substr(int8send(flags), 8) || nul || int8send(version)
        || CASE WHEN seq < 0 THEN '' ELSE nul || int8send(seq) || int8send(fingerprint) END || nul || int8send(at)
        || textsend(from_state) || nul || textsend(type) || nul || textsend(to_state) || nul, '' ORDER BY version) */
    /*sqlite: unhex(group_concat(printf('%02x00%016x', flags, version)
        || CASE WHEN seq < 0 THEN '' ELSE printf('00%016x%016x', seq, fingerprint) END || printf('00%016x', at)
        || hex(from_state) || '00' || hex(type) || '00' || hex(to_state) || '00', '' ORDER BY version)) */
FROM (
    SELECT key, machine, epoch, seq, version, at, fingerprint, type, from_state, to_state,
        /*pg: decode('00', 'hex') AS nul, */
        CAST(CASE outcome WHEN 'applied' THEN 0 WHEN 'ignored' THEN 1 ELSE 2 END + 4 + 16
            + CASE WHEN seq < 0 THEN 32 ELSE 8 END AS bigint) AS flags,
        (row_number() OVER numbering - 1) / 10 AS block, max(seq) OVER numbering AS high
    FROM inorder_old_history WHERE true /*keys*/
    WINDOW numbering AS (PARTITION BY key, machine, epoch ORDER BY version ROWS UNBOUNDED PRECEDING)
) AS steps
GROUP BY key, machine, epoch, block;

-- Events with no number are known by their fingerprints alone.
INSERT INTO inorder_seen (key, machine, bucket, fingerprints)
SELECT key, machine, buckets + (fingerprint & (buckets - 1)) AS bucket,
    /*pg: string_agg(int8send(fingerprint), '') */ /*sqlite: unhex(group_concat(printf('%016x', fingerprint), '')) */
FROM (
    SELECT key, machine, fingerprint, CASE WHEN n <= 128 THEN 1 WHEN n <= 1024 THEN 8 WHEN n <= 8192 THEN 64
        WHEN n <= 65536 THEN 512 WHEN n <= 524288 THEN 4096 WHEN n <= 4194304 THEN 32768 ELSE 262144 END AS buckets
    FROM (
        SELECT key, machine, fingerprint, row_number() OVER (PARTITION BY key, machine) AS n
        FROM (
            SELECT key, machine, fingerprint FROM inorder_old_history WHERE seq >= 0 AND probe <> seq /*keys*/
            UNION SELECT key, machine, fingerprint FROM inorder_old_parked WHERE seq < 0 /*keys*/
            UNION SELECT key, machine, fingerprint FROM inorder_old_rejected WHERE seq < 0 /*keys*/
        ) AS unnumbered
    ) AS counted
) AS placed
GROUP BY key, machine, bucket;

-- A floor above the last number is a time: that of a prune in arrival mode. Any other
-- may be a prune's too, so it stands for its events whenever they are sent again.
INSERT INTO inorder_entities (key, machine, state, version, revision, seq, steps, high, archived, waiting,
    unknown, floor, floor_at, reset_at, place, pos, seen)
SELECT key, machine, state, version, revision, seq, /*pg: '' */ /*sqlite: x'' */, nullif(high, seq),
    (SELECT nullif(max(h.high), -1) FROM inorder_history AS h WHERE h.key = e.key AND h.machine = e.machine AND h.reset_at = e.epoch),
    nullif(waiting, 0), CASE WHEN floor = -2 THEN 1 END, CASE WHEN floor BETWEEN 0 AND seq THEN floor END,
    CASE WHEN floor >= 0 AND floor > seq THEN floor WHEN floor >= 0 AND epoch = 0 THEN 9223372036854775807
        WHEN floor <> -1 AND place = 0 THEN
        CAST(/*pg: extract(epoch FROM now()) */ /*sqlite: unixepoch('subsec') */ * 1000000 AS bigint) END,
    nullif(epoch, 0), nullif(place, 0), nullif(pos, 0),
    CASE WHEN place <> 0 THEN
        (SELECT sum(length(s.fingerprints)) / 8 FROM inorder_seen AS s WHERE s.key = e.key AND s.machine = e.machine) END
FROM inorder_old_entities AS e WHERE true /*keys*/;

-- A reset cleared the floor. If steps from before it remain, and something came before
-- them, the floor was just below them, and older than they are.
UPDATE inorder_entities SET old_floor = lost.upto, floor_at = lost.at
FROM (
    SELECT key AS its_key, machine AS its_machine, min(h.seq) - 1 AS upto, min(h.at) AS at
    FROM (SELECT key, machine, epoch FROM inorder_old_entities WHERE epoch <> 0 /*keys*/) AS e
        JOIN inorder_old_history AS h USING (key, machine)
    WHERE h.epoch < e.epoch AND h.seq >= 0 /*keys*/
    GROUP BY key, machine HAVING min(h.version) > 1
) AS lost
WHERE key = its_key AND machine = its_machine AND lost.upto > coalesce(floor, 0) /*keys*/;

-- A stamp that no definition has makes the next consumer judge the wait again.
INSERT INTO inorder_waits (key, machine, kind, cause, head_type, stamps, head_seq, head, parked, since,
    attempts, wake_at, owner, timed_out, overdue_at)
SELECT key, machine, kind, cause, head_type, CASE WHEN rules > 0 THEN '-' ELSE '' END, head_seq, head, parked, since,
    attempts - timed_out, wake_at, owner, timed_out, overdue_at
FROM (
    SELECT w.*, CASE WHEN kind IN ('gap', 'gap_timeout') AND attempts > 0 THEN 1 ELSE 0 END AS timed_out
    FROM inorder_old_waits AS w WHERE true /*keys*/
) AS waits;

-- An event that a repair has taken back has a negative arrival. Whether its rejection
-- hook ran was not stored, so it did if the machine has any handler or hook, unless an
-- operator has had the entity pass that hook by.
INSERT INTO inorder_parked (key, machine, rank, arrival, seq, fingerprint, digest, at, skips, compensated, anonymous,
    type, verdict, envelope, value)
SELECT key, machine, rank, arrival, seq, fingerprint, CASE WHEN seq < 0 THEN probe ELSE 0 END, at,
    CASE verdict WHEN 'skipped' THEN 1 WHEN 'dropped' THEN 2 ELSE 0 END,
    CASE WHEN arrival < 0 AND NOT EXISTS (SELECT 1 FROM inorder_repairs AS r
        WHERE r.key = p.key AND r.machine = p.machine AND r.result LIKE '%without its rejection hook%')
    THEN coalesce((SELECT handled FROM inorder_machines WHERE name = machine), 0) ELSE 0 END, 0, type,
    CASE WHEN verdict NOT IN ('skipped', 'dropped') THEN verdict WHEN seq >= 0 AND rank <> seq THEN 'conflict' ELSE '' END,
    envelope, value
FROM inorder_old_parked AS p WHERE true /*keys*/;

-- A rejection with no step is placed among the steps by its time. Within one commit,
-- it came after those that were applied.
INSERT INTO inorder_rejected (key, machine, seq, fingerprint, digest, arrival, reset_at, after, has_step, compensated,
    at, type, reason, cause, envelope, value)
SELECT key, machine, seq, fingerprint, CASE WHEN seq < 0 THEN probe ELSE 0 END, arrival, epoch,
    CASE WHEN version > 0 THEN version - 1 ELSE after END, CASE WHEN version > 0 THEN 1 ELSE 0 END,
    CASE WHEN reason = 'skipped' AND EXISTS (SELECT 1 FROM inorder_repairs AS r
        WHERE r.key = placed.key AND r.machine = placed.machine AND r.result LIKE '%without its rejection hook%')
    THEN 0 ELSE coalesce((SELECT handled FROM inorder_machines WHERE name = machine), 0) END,
    at, type, reason, cause, envelope, value
FROM (
    SELECT key, machine, probe, fingerprint, arrival, turn,
        max(version) OVER (PARTITION BY key, machine ORDER BY at, turn ROWS UNBOUNDED PRECEDING) AS after
    FROM (
        SELECT key, machine, probe, fingerprint, arrival, at, 1 AS turn, 0 AS version FROM inorder_old_rejected WHERE true /*keys*/
        UNION ALL SELECT key, machine, 0, 0, 0, at, CASE outcome WHEN 'applied' THEN 0 ELSE 2 END, version
        FROM (SELECT DISTINCT key, machine FROM inorder_old_rejected WHERE version = 0 /*keys*/) AS refusing
            JOIN inorder_old_history USING (key, machine)
    ) AS mixed
) AS placed JOIN inorder_old_rejected USING (key, machine, probe, fingerprint, arrival)
WHERE turn = 1 /*keys*/;

INSERT INTO inorder_violations (key, machine, kind, type, state, detail, serial, seq, at)
SELECT key, machine, kind, type, state, detail,
    -row_number() OVER (PARTITION BY key, machine ORDER BY at DESC, /*pg: ctid */ /*sqlite: rowid */ DESC), seq, at
FROM inorder_old_violations WHERE true /*keys*/;

INSERT INTO inorder_skips (key, machine, reset_at, from_seq, to_seq, at)
SELECT key, machine, epoch, from_seq, to_seq, at FROM inorder_old_skips WHERE true /*keys*/;

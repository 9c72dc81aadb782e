package store

import "github.com/inorder/inorder/internal/entity"

const (
	identityParams = sourceParams + "type:text wide:bytea seq fingerprint digest "
	bodyParams     = " envelope:bytea value:bytea"
	spotParams     = lineParams + "rank arrival"
	ofSpot         = ofTarget + ofLine + "AND t.rank = @rank AND t.arrival = @arrival"
	ofRejection    = ofTarget + ofSource + "AND t.seq = @seq AND t.fingerprint = @fingerprint AND t.arrival = @arrival"
)

// table names one kind of write. They run in this order.
type table int

const (
	insertRows table = 0 // and the widths after it
	updateRows       = insertRows + table(widths)
)

const (
	deleteRows = updateRows + table(widths) + iota
	upsertSources
	deleteBlocks
	insertBlocks
	addSightings
	deleteParked
	deleteRaced
	insertParked
	deferParked
	giveUpParked
	acquitParked
	parkRejected
	deleteRejected
	insertRejected
	insertViolations
	insertSkips
	upsertWaits
	nudgeWaits
	wakeWaits
	deleteWaits
	deleteDeadlines
	insertDeadlines
	insertUnrecorded
	requireRemembered
	tables
)

var writes = [tables]*Statement{
	insertRow[0], insertRow[1], insertRow[2], updateRow[0], updateRow[1], updateRow[2],
	deleteRows: deleteRow,
	upsertSources: NewInsert("inorder_sources", sourceParams+"version packed:bytea",
		"ON CONFLICT (key, machine, source) DO UPDATE SET version = excluded.version, packed = excluded.packed"),
	deleteBlocks: NewStatement(sourceParams+"reset_at high version", "DELETE FROM inorder_history AS t {USING}"+ofTarget+ofSource+
		"AND t.reset_at = @reset_at AND t.high = @high AND t.version = @version"),
	insertBlocks: NewInsert("inorder_history", sourceParams+"reset_at high version low oldest steps:bytea", ""),
	addSightings: NewInsert("inorder_seen", RefParams+"bucket fingerprints:bytea", `ON CONFLICT (key, machine, bucket)
		DO UPDATE SET fingerprints = CAST(inorder_seen.fingerprints || excluded.fingerprints AS /*pg: bytea */ /*sqlite: blob */)`),
	deleteParked: NewStatement(spotParams, "DELETE FROM inorder_parked AS t {USING}"+ofSpot),
	deleteRaced:  NewStatement(spotParams, "DELETE FROM inorder_parked AS t {USING}"+ofSpot),
	insertParked: NewInsert("inorder_parked", identityParams+"rank arrival at deferred_at skips compensated anonymous apart:text verdict:text"+bodyParams, ""),
	deferParked:  NewStatement(spotParams+" at", "UPDATE inorder_parked AS t SET deferred_at = @at {FROM}"+ofSpot),
	giveUpParked: NewStatement(spotParams, "UPDATE inorder_parked AS t SET skips = t.skips + 1 {FROM}"+ofSpot),
	acquitParked: NewStatement(sourceParams, "UPDATE inorder_parked AS t SET rank = CASE WHEN t.seq < 0 THEN 0 ELSE t.seq END, verdict = '' {FROM}"+ofTarget+ofSource+
		"AND t.verdict IN ('"+entity.Conflict+"', '"+entity.Stale+"')"),
	parkRejected: NewStatement(lineParams+"seq fingerprint arrival rank slot at", `INSERT INTO inorder_parked (key, machine, source, apart, type, wide, seq,
			fingerprint, digest, rank, arrival, at, skips, compensated, anonymous, verdict, envelope, value)
		SELECT t.key, t.machine, t.source, @apart, t.type, t.wide, t.seq, t.fingerprint, t.digest, @rank, @slot, @at, 0, t.compensated, 1, '', t.envelope, t.value
		FROM inorder_rejected AS t {,}`+ofRejection),
	deleteRejected: NewStatement(sourceParams+"seq fingerprint arrival", "DELETE FROM inorder_rejected AS t {USING}"+ofRejection),
	insertRejected: NewInsert("inorder_rejected",
		identityParams+"arrival reset_at after has_step compensated at reason:text cause:text"+bodyParams, ""),
	insertViolations: NewInsert("inorder_violations", sourceParams+"kind:text type:text state:text detail:text serial seq at", ""),
	insertSkips: NewInsert("inorder_skips", sourceParams+"reset_at from_seq to_seq at",
		"ON CONFLICT (key, machine, source, reset_at, from_seq) DO UPDATE SET to_seq = excluded.to_seq"),
	upsertWaits: NewInsert("inorder_waits",
		lineParams+"alike:text kind:text cause:text head_type:text stamps:text head_seq head arrival parked since attempts wake_at owner timed_out overdue_at",
		`ON CONFLICT (key, machine, source, apart) DO UPDATE SET alike = excluded.alike, kind = excluded.kind, cause = excluded.cause,
			head_type = excluded.head_type, stamps = excluded.stamps, head_seq = excluded.head_seq, head = excluded.head, arrival = excluded.arrival,
			parked = inorder_waits.parked + excluded.parked, since = excluded.since, attempts = excluded.attempts,
			wake_at = excluded.wake_at, owner = excluded.owner, timed_out = excluded.timed_out, overdue_at = excluded.overdue_at`),
	// One line is enough to have the entity loaded.
	nudgeWaits: NewStatement(RefParams+"at", "UPDATE inorder_waits AS t SET wake_at = @at, stamps = '' {FROM}"+ofTarget+
		"AND (t.source, t.apart) = (SELECT source, apart FROM (SELECT source, apart FROM inorder_waits WHERE"+ofEntity+"ORDER BY source, apart LIMIT 1) AS one)"),
	wakeWaits: NewStatement(RefParams+"at now", `UPDATE inorder_waits AS t SET kind = '`+string(entity.WaitReady)+`',
		alike = CASE t.alike WHEN '' THEN '' ELSE '`+string(entity.GroupQueued)+`' END, cause = '', head_type = '', stamps = '', head_seq = -1, head = 0,
		since = @now, attempts = 0, wake_at = @at, owner = 0, timed_out = 0, overdue_at = 0 {FROM}`+ofTarget),
	deleteWaits:      NewStatement(lineParams, "DELETE FROM inorder_waits AS t {USING}"+ofTarget+ofLine),
	deleteDeadlines:  NewStatement(RefParams, "DELETE FROM inorder_deadlines AS t {USING}"+ofTarget),
	insertDeadlines:  NewInsert("inorder_deadlines", RefParams+"event:text version since due_at wake_at owner raised", ""),
	insertUnrecorded: NewInsert("inorder_unrecorded", "machine:text way:text", "ON CONFLICT DO NOTHING"),
	// It follows the insert of the row, which has waited for whoever was forgetting the key.
	requireRemembered: NewStatement("machine:text digest:bytea", "SELECT 1 WHERE "+notForgotten),
}

package store

import "context"

// Lease is a consumer's claim on waiting entities. It only spares work from
// being done twice; safety never rests on it.
type Lease struct{ Owner, Until int64 }

var (
	claimDue   = claimWaits("wake_at > 0 AND wake_at <= @bound ORDER BY wake_at", "")
	claimOlder = claimWaits("rules > 0 AND rules < @bound ORDER BY rules", ", rules = @bound")
	renewLease = NewStatement(RefParams+"owner until", `UPDATE inorder_waits AS t SET wake_at = @until
		{FROM} WHERE t.key = @key AND t.machine = @machine AND t.owner = @owner`)
)

// claimWaits declares a statement that is only run with one row of parameters.
func claimWaits(filter, also string) *Statement {
	return NewStatement("machine:text bound owner until n", `UPDATE inorder_waits
		SET owner = @owner, wake_at = @until`+also+`
		WHERE /*pg: ctid = ANY (ARRAY(SELECT ctid */ /*sqlite: (rowid IN (SELECT rowid */
			FROM inorder_waits WHERE machine = @machine AND `+filter+` LIMIT @n /*pg: FOR UPDATE SKIP LOCKED */))
		RETURNING key, machine`)
}

// ClaimWaits leases up to n entities of a machine whose timers are due at now,
// and up to n that were judged by rules older than the given ones.
func ClaimWaits(ctx context.Context, c Conn, machine string, now, rules int64, l Lease, n int) ([]Ref, error) {
	var refs []Ref
	due := claimDue.Set(1).Text(machine).Int(now, l.Owner, l.Until, int64(n))
	older := claimOlder.Set(1).Text(machine).Int(rules, l.Owner, l.Until, int64(n))
	due.Each = func(r Row) error {
		ref, err := ScanRef(r)
		refs = append(refs, ref)
		return err
	}
	older.Each = due.Each
	err := c.Run(ctx, due, older)
	return refs, err
}

// RenewLeases extends the leases that l.Owner still has.
func RenewLeases(ctx context.Context, c Conn, refs []Ref, l Lease) error {
	set := renewLease.Set(len(refs))
	for _, ref := range refs {
		set.Ref(ref).Int(l.Owner, l.Until)
	}
	return c.Run(ctx, set)
}

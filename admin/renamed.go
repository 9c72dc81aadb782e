package admin

// The store has states and events under whatever names they had when they were written.

func (a *Admin) state(stored string) string { return a.entities.Machine.Table.CurrentState(stored) }

func (a *Admin) event(stored string) string { return a.entities.Machine.Table.CurrentEvent(stored) }

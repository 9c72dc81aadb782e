package statemachine

// Transition lets Event move an entity from any state in From to To.
type Transition struct {
	Event string
	From  []string
	To    string
}

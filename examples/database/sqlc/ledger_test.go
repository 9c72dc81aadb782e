package ledger

import (
	"testing"

	"github.com/inorder/inorder/consumer/consumertest"
	"github.com/inorder/inorder/consumer/consumertest/pgtest"
	"github.com/inorder/inorder/internal/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestEntriesFollowTheEventsAndNeverOverdraw(t *testing.T) {
	url := testenv.PostgresURL(t)
	h := consumertest.LoadOn(t, "inorder.yaml", pgtest.SQLStore(t, url))
	h.Exec(Schema)
	Register(h.Consumer)

	e := consumertest.Events("ann", "open", "move", "move", "move")
	e[1].Payload, e[2].Payload, e[3].Payload = `{"cents": 500}`, `{"cents": -900}`, `{"cents": -200}`
	h.Send(e[3], e[0], e[1], e[1], e[2])

	want := "2: 500 makes 500, 4: -200 makes 300"
	if got := consumertest.Value[string](h, `SELECT string_agg(format('%s: %s makes %s', seq, cents, balance), ', ' ORDER BY seq) FROM entries`); got != want {
		t.Errorf("the entries are %s", got)
	}
	if got := consumertest.Value[int](h, `SELECT cents FROM accounts`); got != 300 {
		t.Errorf("the balance is %d", got)
	}
	if got := h.Rejections("ann"); len(got) != 1 || got[0].Cause != errOverdrawn.Error() {
		t.Errorf("the rejections are %v", got)
	}
}

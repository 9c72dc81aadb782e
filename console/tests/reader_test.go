package console_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/console"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/admintest"
	"github.com/inorder/inorder/internal/test/testenv"
)

func omits(t *testing.T, page string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text(page), part) {
			t.Errorf("the page has %q: %s", part, text(page))
		}
	}
}

func TestAProducersBackticksMakeNoCommand(t *testing.T) {
	const event = "`inorder skip --reason=gap`"
	s := shop(t)
	s.Consume(s.Record("a", "1", event, "{}"))
	says(t, get(t, open(t, s)+"?key=a", http.StatusOK), `It is held at its event "`+event+`"`)
}

func TestAnEntityInAnUndeclaredStateSaysSo(t *testing.T) {
	s := shop(t)
	s.Send("gone", "1:create 2:cancel")
	s.Send("fine", "1:create")
	s.Machine.Transitions = slices.Delete(s.Machine.Transitions, 7, 8) // cancel
	root := open(t, s)
	page := get(t, root+"?key=gone", http.StatusOK)
	if says(t, page, `no longer declares state "cancelled"`); strings.Contains(page, `class="fine"`) {
		t.Error("it is shown as fine")
	}
	omits(t, get(t, root+"?key=fine", http.StatusOK), "no longer declares")
}

func TestEveryPageTellsOfARebuild(t *testing.T) {
	s := shop(t)
	s.Send("a", "1:create")
	omits(t, get(t, open(t, s)+"?key=a", http.StatusOK), "being rebuilt")
	table, err := s.Machine.Compile()
	testenv.Check(t, err)
	entities := store.Entities{Driver: store.DriverOf(s.Store), Machine: &entity.Machine{Name: s.Machine.Name, Table: table}}
	_, _, err = entities.RequestChore(t.Context(), store.Rebuild, "", "", time.Now().UnixMicro(), false)
	testenv.Check(t, err)
	root := open(t, s)
	for _, query := range []string{"", "?key=a", "?view=entities"} {
		says(t, get(t, root+query, http.StatusOK), "being rebuilt")
	}
}

func TestPagesLeaveOutWhatCannotApply(t *testing.T) {
	s := workflow(t, admintest.SQLite(t))
	root := serve(t, console.Config{Store: s.Store, Machines: []config.Machine{s.Machine, {Name: "sales"}}})
	omits(t, get(t, root+"?view=entities", http.StatusOK), "Last number")
	omits(t, get(t, root+"?machine=sales", http.StatusOK), "Illegal moves", "illegal, and attempted")
	omits(t, get(t, root+"?key=op", http.StatusNotFound), "Nothing to show")
	says(t, get(t, root+"?key=none", http.StatusNotFound), "Nothing to show")
	says(t, get(t, root+"?view=stuck&kind=early", http.StatusOK), "any deferred 2")
}

// visit opens a page in Chromium, and runs a script in it and in each page that it leads to.
func visit(t *testing.T, cfg console.Config, query, script string) (dom string) {
	t.Helper()
	handler, err := console.New(cfg)
	testenv.Check(t, err)
	setPatience(handler, time.Hour)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page := httptest.NewRecorder() // its policy would block the script
		handler.ServeHTTP(page, r)
		_, _ = io.Copy(w, page.Body)
		_, _ = fmt.Fprintf(w, `<script>addEventListener("load", () => {%s})</script>`, script)
	}))
	defer server.Close()
	dom, _ = chromium(t, server.URL+query, "--dump-dom", "--window-size=1280,800", "--virtual-time-budget=20000")
	return dom
}

func TestSwitchingMachineKeepsTypingInChromium(t *testing.T) {
	cfg := console.Config{Store: admintest.SQLite(t), Machines: []config.Machine{admintest.Orders(), {Name: "sales"}}}
	says(t, visit(t, cfg, "?view=stuck", `
		const field = document.getElementById("prefix");
		if (location.search.includes("sales")) {
			document.title = [location.search + location.hash, document.activeElement.id, field.value].join(" ");
		} else {
			field.value = "a&b #%";
			document.querySelector("header .tabs a:last-child").click();
		}`), "?machine=sales&view=stuck prefix a&b #%")
}

func TestAFullWidthSpaceIsNotTwoSpacesInChromium(t *testing.T) {
	const key = "a  b\u3000c"
	s := shop(t)
	s.Send(key, "1:create")
	says(t, visit(t, console.Config{Store: s.Store, Machines: []config.Machine{s.Machine}}, "?key="+url.QueryEscape(key), `
		const [first, second, full] = document.querySelectorAll("h1 .space"), colour = e => getComputedStyle(e).backgroundColor;
		document.title = ["apart", second.offsetLeft > first.offsetLeft + first.offsetWidth, colour(first) !== colour(full)].join(" ");`), "apart true true")
}

func TestALongTypeBreaksNoShortStateInChromium(t *testing.T) {
	s, long := shop(t), strings.Repeat("e", 120)
	s.Machine.Transitions[7].Event, s.Machine.Transitions[7].From = long, []string{"paid"}
	s.Send("a", "1:create 2:pay 3:ship 4:deliver 5:"+long)
	says(t, visit(t, console.Config{Store: s.Store, Machines: []config.Machine{s.Machine}}, "", `
		const state = document.createRange();
		state.selectNodeContents(document.querySelector("#illegal td:nth-child(2)"));
		document.title = [state, "has lines:", state.getClientRects().length].join(" ");`), "delivered has lines: 1")
}

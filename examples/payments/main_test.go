package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/internal/test/testenv"
)

// asProgram, in the environment, makes the test binary run main.
const asProgram = "PAYMENTS_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	testenv.Main(m)
}

func TestEmbedded(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), options{}, &out); err != nil || !strings.HasPrefix(out.String(), "ok: 70 orders are paid, 20 refunded and 10 declined") {
		t.Fatalf("%v\n%s", err, &out)
	}
}

func TestShopAnswers(t *testing.T) {
	db, err := openSQLite(t.Context(), t.TempDir(), "shop")
	testenv.Check(t, err)
	defer db.close()
	cfg, err := config.Load("shop.yaml")
	testenv.Check(t, err)
	api, err := newShop(db, cfg.Machines[0])
	testenv.Check(t, err)
	for _, c := range []struct {
		method, path, body string
		want               int
	}{
		{"POST", "/orders/1/return", "", http.StatusConflict},
		{"POST", "/orders/1/place", `{"cents": -5}`, http.StatusBadRequest},
		{"GET", "/orders/1", "", http.StatusNotFound},
		{"POST", "/orders/1/place", `{"cents": 5}`, http.StatusAccepted},
		{"POST", "/orders/1/place", `{"cents": 5}`, http.StatusConflict},
		{"GET", "/orders/1", "", http.StatusOK},
	} {
		w := httptest.NewRecorder()
		if api.ServeHTTP(w, httptest.NewRequest(c.method, c.path, strings.NewReader(c.body))); w.Code != c.want {
			t.Errorf("%+v: got %d %s", c, w.Code, w.Body)
		}
	}
}

package wire

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/inorder/inorder/config"
)

func TestTokenErrorLeavesOutTheQuery(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer web.Close()
	_, _, err := clientCredentials(config.SASL{TokenURL: web.URL + "/token?key=hunter2"}).Start(t.Context())
	if text := fmt.Sprint(err); strings.Contains(text, "hunter2") || !strings.Contains(text, web.URL+"/token") {
		t.Error(text)
	}
}

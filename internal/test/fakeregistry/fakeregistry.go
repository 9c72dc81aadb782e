// Package fakeregistry serves the schemas of some records that Confluent's
// serializers for Python wrote. capture/capture.py makes them again.
package fakeregistry

import (
	_ "embed"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/inorder/inorder/config"
)

//go:embed capture.json
var captureFile []byte

var capture = func() (c struct {
	Records map[string][]byte
	Answers map[string]json.RawMessage
}) {
	if err := json.Unmarshal(captureFile, &c); err != nil {
		panic(err)
	}
	return c
}()

// Records returns the captured keys and values, by name.
func Records() map[string][]byte { return capture.Records }

// Server is a registry that asks for a password.
type Server struct {
	Config config.Registry
	// Status, unless it is 0, is the answer to every request.
	Status   atomic.Int32
	Requests atomic.Int32
}

// Start returns a server that lasts as long as the test.
func Start(tb testing.TB) *Server {
	s := new(Server)
	server := httptest.NewServer(s)
	tb.Cleanup(server.Close)
	s.Config = config.Registry{URL: server.URL, Username: "reader", Password: "hunter2"}
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Requests.Add(1)
	username, password, _ := r.BasicAuth()
	answer, status := capture.Answers[r.URL.EscapedPath()], int(s.Status.Load())
	switch {
	case status != 0:
		http.Error(w, "a proxy saw "+password, status)
	case username != s.Config.Username || password != s.Config.Password:
		http.Error(w, `{"error_code":401,"message":"Unauthorized"}`, http.StatusUnauthorized)
	case answer != nil:
		_, _ = w.Write(answer)
	case strings.HasPrefix(r.URL.Path, "/schemas/ids/"):
		http.Error(w, `{"error_code":40403,"message":"Schema not found"}`, http.StatusNotFound)
	default:
		http.Error(w, `{"error_code":404,"message":"HTTP 404 Not Found"}`, http.StatusNotFound)
	}
}

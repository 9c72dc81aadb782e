package wire

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/segmentio/kafka-go/sasl"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/semaphore"

	"github.com/inorder/inorder/config"
)

// bearer is the OAUTHBEARER mechanism of RFC 7628.
type bearer struct {
	token      func(context.Context) (string, error)
	extensions string
	// refused, if set, is told of a refused token, and reports whether another
	// may do better.
	refused func(ctx context.Context, token string) bool
}

var errOldToken = errors.New("the broker no longer takes the token")

// NewBearer returns a mechanism that logs in with the tokens that it is given.
func NewBearer(token func(context.Context) (string, error), extensions map[string]string) sasl.Mechanism {
	b := &bearer{token: token}
	for _, name := range slices.Sorted(maps.Keys(extensions)) {
		b.extensions += name + "=" + extensions[name] + "\x01"
	}
	return b
}

func (*bearer) Name() string { return "OAUTHBEARER" }

func (b *bearer) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	token, err := b.token(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("get a token: %w", err)
	}
	return bearerLogin{b, token}, []byte("n,,\x01auth=Bearer " + token + "\x01" + b.extensions + "\x01"), nil
}

type bearerLogin struct {
	*bearer
	sent string
}

// Next takes any challenge for what it is in this mechanism: a refusal.
func (l bearerLogin) Next(ctx context.Context, challenge []byte) (bool, []byte, error) {
	switch {
	case len(challenge) == 0:
		return true, nil, nil
	case l.refused != nil && l.refused(ctx, l.sent):
		return false, nil, fmt.Errorf("%w: %.200q", errOldToken, challenge)
	}
	return false, nil, fmt.Errorf("the broker refused the token: %.200q", challenge)
}

// tokenCache gets tokens by the client credentials grant. Unlike oauth2's own, it
// heeds each caller's context, and renews early enough to ride out an outage.
type tokenCache struct {
	grant  clientcredentials.Config
	client *http.Client

	guard             *semaphore.Weighted // guards the rest
	token             string
	renewAt, lastCall time.Time
	refusedAt         time.Time // when a token was last dropped for a refusal
}

func clientCredentials(cfg config.SASL) sasl.Mechanism {
	c := &tokenCache{
		grant:  clientcredentials.Config{TokenURL: cfg.TokenURL, ClientID: cfg.ClientID, ClientSecret: cfg.ClientSecret, Scopes: strings.Fields(cfg.Scopes)},
		client: &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}, Timeout: loginTimeout / 2},
		guard:  semaphore.NewWeighted(1),
	}
	return &bearer{token: c.get, refused: c.drop}
}

// drop forgets a token that may have been revoked, or outlived by a machine that
// slept. It reports false if the one before it was refused too, just now.
func (c *tokenCache) drop(ctx context.Context, token string) bool {
	if c.guard.Acquire(ctx, 1) != nil {
		return true
	}
	defer c.guard.Release(1)
	if token != c.token {
		return true
	}
	again := time.Since(c.refusedAt) < loginTimeout
	c.token, c.renewAt, c.lastCall, c.refusedAt = "", time.Time{}, time.Time{}, time.Now()
	return !again
}

// get renews a token halfway through its life, and failing that uses it for nine
// tenths. One whose life the server does not give is used once.
func (c *tokenCache) get(ctx context.Context) (string, error) {
	if err := c.guard.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer c.guard.Release(1)
	asked := time.Now()
	if asked.Before(c.renewAt) {
		return c.token, nil
	}
	fresh, err := c.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, c.client))
	switch left := time.Until(c.lastCall); {
	case err == nil:
		life := max(fresh.Expiry.Sub(asked), 0)
		c.token, c.renewAt, c.lastCall = fresh.AccessToken, asked.Add(life/2), asked.Add(life-life/10)
	case left > 0:
		c.renewAt = time.Now().Add(left / 4)
	default:
		return "", tokenError(err)
	}
	return c.token, nil
}

// tokenError leaves out the server's own words, which may quote the request, and the
// URL's query, which may hold a secret.
func tokenError(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		address, _, _ := strings.Cut(failed.URL, "?")
		return &url.Error{Op: failed.Op, URL: address, Err: failed.Err}
	}
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return err
	}
	status := refusal.Response.StatusCode
	err = fmt.Errorf("the token server answered %d %s", status, http.StatusText(status))
	if refusal.ErrorCode != "" {
		err = fmt.Errorf("%w, %.40q", err, refusal.ErrorCode)
	}
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
		return err
	}
	return Permanent(fmt.Errorf("%w; check token_url, client_id, client_secret and scopes", err))
}

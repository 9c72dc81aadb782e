package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/inorder/inorder/internal/decode"
)

const (
	maxAnswer     = 8 << 20
	maxReferences = 1000
	// codeNoSchema tells an unknown id from the 404 of a wrong URL or a proxy.
	codeNoSchema = 40403
)

// schema is the registry's answer.
type schema struct {
	Type       string      `json:"schemaType"`
	Text       string      `json:"schema"`
	References []reference `json:"references"`
	ErrorCode  int         `json:"error_code"`
	// name is what another schema calls it.
	name string
}

type reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

func tryLater(err error) error { return fmt.Errorf("%w; %w", err, decode.ErrTryLater) }

// fetch returns a schema and all that it refers to, each after its references.
func (c *Client) fetch(ctx context.Context, id uint32) ([]schema, error) {
	root, err := c.get(ctx, fmt.Sprintf("/schemas/ids/%d", id))
	switch {
	case root.ErrorCode == codeNoSchema:
		return nil, decode.ErrUnknownSchema
	case err != nil:
		return nil, tryLater(err)
	case root.Type == "JSON": // it is read without them
		return []schema{root}, nil
	}
	return c.appendWithReferences(ctx, nil, root, map[string]bool{})
}

func (c *Client) appendWithReferences(ctx context.Context, list []schema, s schema, seen map[string]bool) ([]schema, error) {
	for _, ref := range s.References {
		if seen[ref.Name] {
			continue
		}
		if seen[ref.Name] = true; len(seen) > maxReferences {
			return nil, fmt.Errorf("the schema has more than %d references", maxReferences)
		}
		// Old records may refer to a version that has been deleted since.
		referred, err := c.get(ctx, fmt.Sprintf("/subjects/%s/versions/%d?deleted=true", url.PathEscape(ref.Subject), ref.Version))
		if err != nil {
			return nil, tryLater(err)
		}
		referred.name = ref.Name
		if list, err = c.appendWithReferences(ctx, list, referred, seen); err != nil {
			return nil, err
		}
	}
	return append(list, s), nil
}

// get never quotes an answer, which may repeat the request's credentials.
func (c *Client) get(ctx context.Context, path string) (s schema, err error) {
	address := strings.TrimRight(c.cfg.URL, "/") + path
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return s, err
	}
	request.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
	if c.cfg.Username != "" {
		request.SetBasicAuth(c.cfg.Username, c.cfg.Password)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return s, fmt.Errorf("the registry cannot be reached: %w", err)
	}
	defer response.Body.Close()
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&s)
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized:
		return s, ErrDenied
	case status != http.StatusOK:
		return s, fmt.Errorf("the registry answers %d %s to GET %s", status, http.StatusText(status), address)
	case err != nil || s.Text == "":
		return s, errors.New("the answer to GET " + address + " is not a schema of up to 8 MiB: check registry.url")
	}
	return s, nil
}

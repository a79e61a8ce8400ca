package api

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/logging"
)

const minTokenLength = 16

// ReadToken reads a token file.
func ReadToken(path string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the admin token: %w", err)
	}
	return checkToken(string(content), path)
}

// TokenFromEnv reads the token in an environment variable.
func TokenFromEnv(name string) (string, error) { return checkToken(os.Getenv(name), "$"+name) }

func checkToken(text, source string) (string, error) {
	token := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if len(token) < minTokenLength || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold one token of at least %d ASCII characters, without spaces", source, minTokenLength)
	}
	return token, nil
}

// PageURL returns the address of the console with the token in its fragment, which no request carries.
func PageURL(base, token string) string { return base + "/#token=" + url.QueryEscape(token) }

// Caller calls the API of one node.
type Caller struct {
	// Base is the server's URL, without a slash at its end.
	Base  string
	Token string

	http *http.Client
}

// NewCaller takes no proxy from the environment and follows no redirect, so that the token goes to base alone.
func NewCaller(base, token string, tlsConfig *tls.Config) *Caller {
	return &Caller{Base: strings.TrimRight(base, "/"), Token: token, http: &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext: (&net.Dialer{Timeout: 10 * time.Second}).DialContext, TLSClientConfig: tlsConfig,
			TLSHandshakeTimeout: 10 * time.Second, ResponseHeaderTimeout: 2 * time.Minute, IdleConnTimeout: 10 * time.Second,
		},
	}}
}

// Error is an answer that is not a success.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

func (c *Caller) open(ctx context.Context, method, path string, params url.Values) (io.ReadCloser, error) {
	target, form := c.Base+Prefix+path, ""
	if method == http.MethodPost {
		form = params.Encode()
	} else if len(params) > 0 {
		target += "?" + params.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, method, target, strings.NewReader(form))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the admin server at %s: %w", c.Base, errors.Unwrap(err))
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	var failure Failure
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&failure) != nil || failure.Message == "" {
		failure.Message = fmt.Sprintf("%s answered with status %d, and not as mqttwall's admin server does; check the scheme and the port", c.Base, response.StatusCode)
	}
	lines := strings.Split(failure.Message, "\n")
	for i := range lines {
		lines[i] = logging.Printable(lines[i])
	}
	return nil, &Error{response.StatusCode, strings.Join(lines, "\n")}
}

// Stream copies an answer to out. One that the server broke off is an error.
func (c *Caller) Stream(ctx context.Context, path string, params url.Values, out io.Writer) error {
	body, err := c.open(ctx, http.MethodGet, path, params)
	if err != nil {
		return err
	}
	defer body.Close()
	if _, err := io.Copy(out, body); err != nil {
		return fmt.Errorf("the transfer broke off: %w", err)
	}
	return nil
}

// Call makes a request and decodes its answer.
func Call[T any](ctx context.Context, c *Caller, method, path string, params url.Values) (answer T, err error) {
	body, err := c.open(ctx, method, path, params)
	if err != nil {
		return answer, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&answer); err != nil {
		return answer, fmt.Errorf("cannot read the answer of %s: %w", c.Base, err)
	}
	return answer, nil
}

// Follow decodes an answer that has no end, one JSON value at a time, until each or the server fails.
func Follow[T any](ctx context.Context, c *Caller, path string, params url.Values, each func(*T) error) error {
	body, err := c.open(ctx, http.MethodGet, path, params)
	if err != nil {
		return err
	}
	defer body.Close()
	for decoder := json.NewDecoder(body); ; {
		var value T
		if err := decoder.Decode(&value); err != nil {
			return fmt.Errorf("%s has ended the answer, as it does when it stops, its token changes or its reader stalls for a minute: %w", c.Base, err)
		}
		if err := each(&value); err != nil {
			return err
		}
	}
}

// Walk calls fetch with the parameters for each page in turn, until it returns no cursor.
func Walk(params url.Values, fetch func(url.Values) (next string, err error)) error {
	paged := url.Values{"limit": {fmt.Sprint(MaxLimit)}}
	maps.Copy(paged, params)
	for {
		next, err := fetch(paged)
		if err != nil || next == "" {
			return err
		}
		paged.Set("after", next)
	}
}

// List returns all pages of a list.
func List[T any](ctx context.Context, c *Caller, path string, params url.Values) ([]T, error) {
	items := []T{}
	err := Walk(params, func(paged url.Values) (string, error) {
		page, err := Call[Page[T]](ctx, c, http.MethodGet, path, paged)
		items = append(items, page.Items...)
		return page.Next, err
	})
	return items, err
}

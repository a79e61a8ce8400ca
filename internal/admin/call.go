package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/gate/blocks"
	"github.com/mqttwall/mqttwall/internal/hold"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/store"
)

// call is one request to the API that has shown the token.
type call struct {
	w      http.ResponseWriter
	r      *http.Request
	log    *audit.Log
	params url.Values
	// readOnly says that it is the read-only token.
	readOnly bool
	// streaming says that part of a success has been sent.
	streaming bool
}

func (s *Server) dispatch(c *call, params []string, serve func(*call) error) {
	err := c.readParams(params)
	if err == nil {
		err = serve(c)
	}
	if err != nil && c.streaming {
		s.log.Warn().Err(err).Str("path", c.r.URL.Path).Msg("an export or a backup broke off")
		// Without its last chunk, the caller cannot take the answer for whole.
		panic(http.ErrAbortHandler)
	}
	if err != nil {
		writeError(c.w, err)
	}
}

// readParams refuses what it does not know: a misspelt filter must not widen a change.
func (c *call) readParams(known []string) error {
	const form = "application/x-www-form-urlencoded"
	if contentType, _, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type")); c.r.ContentLength != 0 && contentType != form {
		return failure(http.StatusUnsupportedMediaType, "send parameters in the query, or in a body of type %s", form)
	}
	if err := c.r.ParseForm(); err != nil {
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return failure(http.StatusRequestEntityTooLarge, "the body is over %d bytes", maxRequestBytes)
		}
		return badRequest("the parameters cannot be read: %v", err)
	}
	c.params = c.r.Form
	for name, values := range c.params {
		if !slices.Contains(known, name) {
			return badRequest("unknown parameter %q; this path takes [%s]", name, strings.Join(known, " "))
		}
		if len(values) > 1 && name != "id" {
			return badRequest("the parameter %s is given more than once", name)
		}
	}
	return nil
}

func (c *call) ctx() context.Context { return c.r.Context() }

func (c *call) required(name string) (string, error) {
	if c.params.Get(name) == "" {
		return "", badRequest("the parameter %s is needed", name)
	}
	return c.params.Get(name), nil
}

// audit records a change or a disclosure, with the caller's address.
func (c *call) audit(action, clientID, detail string) {
	c.log.Write(c.record(action, clientID, detail))
}

func (c *call) record(action, clientID, detail string) audit.Record {
	return audit.Record{Event: audit.Admin, Action: action, ClientID: clientID, Remote: remoteOf(c.r), Listener: listenerName, Detail: detail}
}

// answer serves f's result as JSON, and bounds its time.
func answer[T any](f func(*call) (T, error)) func(*call) error {
	return func(c *call) error {
		ctx, cancel := context.WithTimeout(c.ctx(), workTimeout)
		defer cancel()
		c.r = c.r.WithContext(ctx)
		result, err := f(c)
		if err == nil {
			writeJSON(c.w, http.StatusOK, result)
		}
		return err
	}
}

// stream returns a writer for an answer of any length, which ends when its reader stalls.
func (c *call) stream(contentType string) io.Writer {
	c.w.Header().Set("Content-Type", contentType)
	return c
}

func (c *call) Write(data []byte) (int, error) {
	c.streaming = true
	if err := http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(workTimeout)); err != nil {
		return 0, err
	}
	return c.w.Write(data)
}

func failure(status int, format string, args ...any) error {
	return &api.Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return failure(http.StatusBadRequest, format, args...)
}

func writeError(w http.ResponseWriter, err error) {
	writeJSON(w, statusOf(err), api.Failure{Message: err.Error()})
}

func statusOf(err error) int {
	if known, ok := errors.AsType[*api.Error](err); ok {
		return known.Status
	}
	switch _, invalidBlock := errors.AsType[blocks.InvalidError](err); {
	case invalidBlock:
		return http.StatusBadRequest
	case errors.Is(err, store.ErrNotFound), errors.Is(err, hold.ErrNoDeadLetter), errors.Is(err, blocks.ErrNotFound):
		return http.StatusNotFound
	case cannotRetry(err), errors.Is(err, blocks.ErrTooMany):
		return http.StatusConflict
	}
	// What is left is the store's trouble, or a time-out.
	return http.StatusServiceUnavailable
}

func cannotRetry(err error) bool {
	return errors.Is(err, hold.ErrCannotRetry) || errors.Is(err, session.ErrSharedLink) || errors.Is(err, session.ErrDamagedLetter)
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(logging.Escaping(w)).Encode(body) // a caller that has left cannot be told
}

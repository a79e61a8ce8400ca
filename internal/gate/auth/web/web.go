// Package web asks the HTTP servers that logins depend on.
package web

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const (
	// MaxRequests is how many requests one server gets at a time. Their files come from the node's reserve.
	MaxRequests = 32
	maxAnswer   = 1 << 20
)

// Endpoint says where a server is.
type Endpoint struct {
	URL string
	// Bearer, if set, is sent in the Authorization header.
	Bearer string
	// Roots is nil for those of the system.
	Roots   *x509.CertPool
	Timeout time.Duration
}

// Server is an Endpoint with its connections. It is safe for concurrent use.
type Server struct {
	Endpoint
	client http.Client
}

// NewServer follows no redirect, so that a password goes to the configured address alone.
func NewServer(e Endpoint) *Server {
	return &Server{e, http.Client{
		Timeout:       e.Timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:           http.ProxyFromEnvironment,
			TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: e.Roots},
			MaxConnsPerHost: MaxRequests, MaxIdleConnsPerHost: MaxRequests, IdleConnTimeout: time.Minute,
			MaxResponseHeaderBytes: 64 << 10,
		},
	}}
}

// Close ends the idle connections.
func (s *Server) Close() { s.client.CloseIdleConnections() }

// Ask posts a question in JSON, or makes a GET if there is none. Its error leaves out the URL, which may hold a secret.
func (s *Server) Ask(ctx context.Context, question []byte) (status int, answer []byte, err error) {
	status, answer, err = s.exchange(ctx, question)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		err = errors.New("the answer has more than 1 MiB")
	} else if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("no answer has come in time")
	}
	return status, answer, err
}

func (s *Server) exchange(ctx context.Context, question []byte) (int, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL, bytes.NewReader(question))
	if err != nil {
		return 0, nil, err
	}
	if question != nil {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", "application/json")
		// This is not sent. It lets net/http ask again if the server has just closed an idle connection.
		request.Header["Idempotency-Key"] = nil
	}
	if s.Bearer != "" {
		request.Header.Set("Authorization", "Bearer "+s.Bearer)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswer))
	if err != nil {
		return 0, nil, fmt.Errorf("cannot read the answer: %w", err)
	}
	return response.StatusCode, answer, nil
}

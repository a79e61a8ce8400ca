package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/internal/admin"
	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/pki"
)

// adminFlags say how to reach a node's admin API.
type adminFlags struct {
	Config    string `short:"c" env:"MQTTWALL_CONFIG" placeholder:"FILE" help:"The node's config file, which has its address and names its token file."`
	URL       string `env:"MQTTWALL_ADMIN_URL" placeholder:"URL" help:"The admin server, such as http://127.0.0.1:9883."`
	TokenFile string `env:"MQTTWALL_ADMIN_TOKEN_FILE" placeholder:"FILE" help:"The file with the token."`
	CAFile    string `name:"ca-file" env:"MQTTWALL_ADMIN_CA_FILE" placeholder:"FILE" help:"The CA of the server's certificate (default: the config's cert_file itself, or the system's CAs)."`
}

func (f *adminFlags) connect() (*api.Caller, error) {
	var cfg config.Admin
	if f.URL == "" || f.TokenFile == "" {
		if f.Config == "" {
			return nil, errors.New("give --config FILE, or --url and --token-file")
		}
		whole, err := config.Load(f.Config)
		if err != nil {
			return nil, err
		}
		cfg = whole.Admin
	}
	base, err := f.baseURL(cfg)
	if err != nil {
		return nil, err
	}
	tlsConfig, err := f.trust(cfg)
	if err != nil {
		return nil, err
	}
	if f.TokenFile != "" {
		cfg.TokenFile, cfg.TokenEnv = config.Path(f.TokenFile), ""
	}
	token, err := admin.Token(cfg)
	return api.NewCaller(base, token, tlsConfig), err
}

func (f *adminFlags) baseURL(cfg config.Admin) (string, error) {
	switch {
	case f.URL != "":
		if u, err := url.Parse(f.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.Fragment+u.RawQuery != "" {
			return "", errors.New("--url must be a plain address such as http://127.0.0.1:9883")
		}
		return f.URL, nil
	case cfg.Listen == "":
		return "", fmt.Errorf("%s has no [admin] listen, so the node serves no admin API", f.Config)
	case strings.HasSuffix(cfg.Listen, ":0"):
		return "", fmt.Errorf("%s leaves the admin port to the system; give --url as the node's log has it", f.Config)
	}
	return admin.LocalURL(cfg, cfg.Listen), nil
}

func (f *adminFlags) trust(cfg config.Admin) (*tls.Config, error) {
	if f.CAFile != "" {
		roots, err := pki.LoadRoots(f.CAFile, pki.ForServers)
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		return &tls.Config{RootCAs: roots}, nil
	}
	if cfg.CertFile == "" || f.URL != "" {
		return &tls.Config{}, nil
	}
	// The certificate seldom names the address in listen, so it is pinned instead.
	chain, err := pki.LoadCertificates(string(cfg.CertFile))
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		if !slices.ContainsFunc(chain, state.PeerCertificates[0].Equal) {
			return fmt.Errorf("its certificate is not the one in %s", cfg.CertFile)
		}
		return nil
	}}, err
}

// queryFlags are those of a command that prints an answer.
type queryFlags struct {
	adminFlags
	JSON bool `help:"Print JSON."`
}

// ask makes one request, and prints the answer as JSON or with show.
func ask[T any](ctx context.Context, f *queryFlags, method, path string, params url.Values, show func(T) error) error {
	caller, err := f.connect()
	if err != nil {
		return err
	}
	answer, err := api.Call[T](ctx, caller, method, path, params)
	if err != nil {
		return err
	}
	if f.JSON {
		return printJSON(answer)
	}
	return show(answer)
}

// change asks for a change whose success needs one sentence.
func (f *queryFlags) change(ctx context.Context, path string, params url.Values, done string) error {
	return ask(ctx, f, http.MethodPost, path, params, func(api.Done) error { return say("%s", done) })
}

// list prints all pages of a list.
func list[T any](ctx context.Context, f *queryFlags, path string, params url.Values, t table[T]) error {
	caller, err := f.connect()
	if err != nil {
		return err
	}
	items, err := api.List[T](ctx, caller, path, params)
	if err != nil {
		return err
	}
	if f.JSON {
		return printJSON(items)
	}
	return t.print(items)
}

type matchFlag struct {
	Match string `default:"*" placeholder:"PATTERN" help:"Only these client ids; * stands for any text."`
}

func (m matchFlag) params() url.Values { return url.Values{"match": {m.Match}} }

package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/BurntSushi/toml"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/upstream"
)

// Target is a broker, in the words of an [[upstream]] table.
type Target struct {
	URL string
	TLS TLS
}

// TLS has the keys of [upstream.tls].
type TLS struct {
	CAFile     string `toml:"ca_file,omitempty"`
	CertFile   string `toml:"cert_file,omitempty"`
	KeyFile    string `toml:"key_file,omitempty"`
	ServerName string `toml:"server_name,omitempty"`
}

// table returns the [[upstream]] table with further lines of settings.
func (t Target) table(settings string) string {
	text := fmt.Sprintf("[[upstream]]\nurl = %q\n%s", t.URL, settings)
	if t.TLS != (TLS{}) {
		keys, _ := toml.Marshal(t.TLS) // Strings always encode.
		text += "\n[upstream.tls]\n" + string(keys)
	}
	return text
}

type dialer func(context.Context) (net.Conn, error)

// open reads the target as the proxy would read it from a config, so that the
// table in the report is known to reach the broker.
func (t Target) open(timeout time.Duration) (dial dialer, release func(), err error) {
	const rest = "data_dir = '.'\n[[listener]]\nurl = 'mqtt://127.0.0.1:0'\n"
	const shortest = 10 * time.Millisecond
	settings := fmt.Sprintf("dial_timeout = '%dms'\n", max(timeout, shortest).Milliseconds())
	cfg, err := config.Parse([]byte(rest+t.table(settings)), ".")
	if mistakes, ok := errors.AsType[*config.Error](err); ok {
		return nil, nil, inFlags(mistakes)
	} else if err != nil {
		return nil, nil, err
	}
	router := upstream.NewRouter(cfg.Routing(), upstream.Hooks{})
	broker := router.All()[0]
	return func(ctx context.Context) (net.Conn, error) {
		conn, err := broker.Dial(ctx, upstream.Origin{})
		// Without the upstream's name, which the user never gave.
		return conn, cmp.Or(errors.Unwrap(err), err)
	}, router.Close, nil
}

// inFlags names each mistake by what was typed on the command line.
func inFlags(mistakes *config.Error) error {
	names := strings.NewReplacer("upstream[1].url", "the URL", "upstream[1].tls.", "", "upstream[1].tls", "a TLS flag",
		"ca_file", "--ca-file", "cert_file", "--cert-file", "key_file", "--key-file", "server_name", "--server-name")
	var all []string
	for _, p := range mistakes.Problems {
		if !p.Warning {
			all = append(all, names.Replace(names.Replace(p.Key))+": "+p.Message)
		}
	}
	return errors.New(strings.Join(all, "; "))
}

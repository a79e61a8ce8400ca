package config

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Admin serves metrics, health checks, the API and the console. It is off unless `listen` is set.
type Admin struct {
	// Listen is the address and port, such as "127.0.0.1:9883".
	Listen string `toml:"listen" indirect:"true"`
	// TokenFile holds the API's token, and is made on the first start. The default is
	// `admin.token` in `data_dir`.
	TokenFile Path `toml:"token_file"`
	// TokenEnv names an environment variable that holds the token, in place of `token_file`.
	TokenEnv string `toml:"token_env"`
	// ReadTokenFile holds a second token, which can change nothing and sees no backup, export or
	// payload. The file is made on the first start that names it.
	ReadTokenFile Path `toml:"read_token_file"`
	// CertFile is a PEM certificate chain. With `key_file` it switches TLS on.
	CertFile Path `toml:"cert_file"`
	// KeyFile is the PEM private key of `cert_file`.
	KeyFile Path `toml:"key_file"`
	// Hosts lists the DNS names by which the server may be called, besides `localhost` and
	// the host in `listen`.
	Hosts []string `toml:"hosts"`
}

const minAdminToken = 16

func (a *Admin) check(p problems) {
	switch {
	case a.TokenEnv != "" && a.TokenFile != "":
		p.Errorf("token_env", "cannot be set together with token_file")
	case a.TokenEnv != "" && len(os.Getenv(a.TokenEnv)) < minAdminToken:
		p.Errorf("token_env", "must name an environment variable that holds at least %d characters", minAdminToken)
	}
	if a.TokenFile == "" {
		a.TokenFile = Path(filepath.Join(string(p.config.DataDir), "admin.token"))
	}
	if a.ReadTokenFile == a.TokenFile {
		p.Errorf("read_token_file", "must not be the file of the token that may do everything")
	}
	p.together("cert_file", a.CertFile != "", "key_file", a.KeyFile != "")
	for i, host := range a.Hosts {
		if _, err := netip.ParseAddr(host); err != nil && (host == "" || strings.ContainsAny(host, "/:@* ")) {
			p.in("hosts").item(i).Errorf("", `must be a plain host name such as "mqttwall.example", without scheme or port`)
		}
	}
	if a.Listen != "" {
		a.checkListen(p)
	}
}

func (a *Admin) checkListen(p problems) {
	host, port, err := net.SplitHostPort(a.Listen)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		p.Errorf("listen", `must be an address and a port, such as "127.0.0.1:9883"`)
	} else if a.CertFile == "" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		p.Warnf("listen", "other machines can reach this address, and without cert_file the token crosses the network in the clear")
	}
}

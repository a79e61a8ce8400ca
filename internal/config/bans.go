package config

import "github.com/mqttwall/mqttwall/internal/gate/guard"

// Bans shut out an IPv4 address or IPv6 /64 for a while after repeated offences. They are off
// until a count is set, as many devices can share one address. `exempt_networks` of [policy]
// are never banned.
type Bans struct {
	// Violations is how many connections closed for breaking the protocol earn a ban.
	Violations int `toml:"violations"`
	// FailedLogins is how many CONNECTs refused for their credentials, or by a rule, earn a ban.
	FailedLogins int `toml:"failed_logins"`
	// Window is the time within which the offences must fall.
	Window Duration `toml:"window" default:"1m" min:"1s"`
	// Duration is how long a ban lasts.
	Duration Duration `toml:"duration" default:"10m" min:"1s"`
}

func (b *Bans) check(p problems) {
	const tooFew = "must be 0 or at least 2, as a single slip earns no ban"
	if b.Violations == 1 {
		p.Errorf("violations", tooFew)
	}
	if b.FailedLogins == 1 {
		p.Errorf("failed_logins", tooFew)
	}
	if b.Violations == 0 && b.FailedLogins == 0 && (p.IsSet("window") || p.IsSet("duration")) {
		p.Warnf("", "no one is banned until violations or failed_logins is set")
	}
}

// BanSettings returns what earns a ban.
func (c *Config) BanSettings() guard.BanSettings {
	return guard.BanSettings{
		Violations: c.Bans.Violations, FailedLogins: c.Bans.FailedLogins,
		Window: c.Bans.Window.Std(), Duration: c.Bans.Duration.Std(), Exempt: Prefixes(c.Policy.ExemptNetworks),
	}
}

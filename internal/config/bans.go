package config

// Bans shut out an address for a while after repeated offences.
type Bans struct {
	// Exempt lists the networks that are never banned.
	Exempt []Network `toml:"exempt"`
}

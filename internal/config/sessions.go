package config

// Sessions says which clients' sessions mqttwall holds, and within what limits.
type Sessions struct {
	// Hold chooses the clients that are held: those that ask for a persistent session, all or none.
	Hold string `toml:"hold" default:"persistent" oneof:"persistent,all,none"`
	// MaxMessages is the most messages stored per session and direction.
	MaxMessages int `toml:"max_messages" default:"100000" min:"1"`
	// MaxInflight is the most unacknowledged publishes toward a 3.x device; 5.0 names its own.
	MaxInflight int `toml:"max_inflight" default:"16" min:"1" max:"65535"`
	// Expiry is how long the session of an absent 3.x client lasts, and the cap for 5.0.
	Expiry Duration `toml:"expiry" default:"90d" min:"1s"`
}

package config

// Exception lets a group of devices, or an upstream, break named checks.
type Exception struct {
	// Checks lists the names of the checks.
	Checks []string `toml:"checks" required:"true"`
	// Action is what happens instead of closing the connection.
	Action string `toml:"action" required:"true" oneof:"log,repair"`
}

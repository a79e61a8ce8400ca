package config

// Store says where held sessions are kept.
type Store struct {
	// URL names a PostgreSQL database that nodes share. The default is an embedded store in data_dir.
	URL Secret `toml:"url"`
}

package config

// ACME says how certificates are obtained for listeners that name domains.
type ACME struct {
	// Email is the address that the certificate authority may write to.
	Email string `toml:"email"`
}

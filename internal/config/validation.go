package config

// Validation says what happens to frames that break the specification.
type Validation struct {
	// Mode says whether to apply each check's action, or to forward faulty frames
	// and audit what enforcing would have done.
	Mode string `toml:"mode" default:"enforce" oneof:"enforce,observe"`
}

// Observe reports whether violations are only audited.
func (v Validation) Observe() bool { return v.Mode == "observe" }

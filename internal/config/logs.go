package config

import (
	"cmp"
	"os"
)

// Audit says where the audit log goes, and what it records.
type Audit struct {
	// Path is the file that records are appended to. The default is standard output.
	Path Path `toml:"path" restart:"true"`
	// MaxSize is the size at which the file is rotated. 0 leaves rotation to another program.
	MaxSize Size `toml:"max_size" default:"100MiB" restart:"true"`
	// MaxFiles is how many rotated files are kept.
	MaxFiles int `toml:"max_files" default:"10" min:"1" max:"1000" restart:"true"`
	// Connections adds a record for each client that connects, and one when its connection ends.
	Connections bool `toml:"connections"`

	Syslog *Syslog `toml:"syslog" restart:"true"`
}

// NodeName returns the name that this node's audit records have.
func (c *Config) NodeName() string {
	host, _ := os.Hostname() // without one, records name no node
	return cmp.Or(c.Store.Node, host)
}

func (a *Audit) check(p problems) {
	switch {
	case a.Path == "" && (p.IsSet("max_size") || p.IsSet("max_files")):
		p.Warnf("path", "is not set, so records go to standard output and nothing is rotated")
	case a.MaxSize > 0 && a.MaxSize < 16<<10:
		p.Warnf("max_size", "is only %d bytes, so rotation will soon delete records; a size can have a unit, as in \"100MiB\"", a.MaxSize)
	}
}

// Log shapes the operational log, which goes to standard error.
type Log struct {
	// Level is the least severe kind of message that is written.
	Level string `toml:"level" default:"info" oneof:"debug,info,warn,error"`
	// Format `auto` is `text` on a terminal and `json` elsewhere.
	Format string `toml:"format" default:"auto" oneof:"auto,text,json" restart:"true"`
}

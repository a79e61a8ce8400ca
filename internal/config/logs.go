package config

// Audit says where the audit log goes.
type Audit struct {
	// Path is the file that records are appended to. The default is standard output.
	Path Path `toml:"path"`
	// MaxSize is the size at which the file is rotated. 0 leaves rotation to another program.
	MaxSize Size `toml:"max_size" default:"100MiB"`
	// MaxFiles is how many rotated files are kept.
	MaxFiles int `toml:"max_files" default:"10" min:"1" max:"1000"`
}

// Log shapes the operational log, which goes to standard error.
type Log struct {
	// Level is the least severe kind of message that is written.
	Level string `toml:"level" default:"info" oneof:"debug,info,warn,error"`
	// Format `auto` is `text` on a terminal and `json` elsewhere.
	Format string `toml:"format" default:"auto" oneof:"auto,text,json"`
}

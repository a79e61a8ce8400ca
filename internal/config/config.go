// Package config reads and checks mqttwall's TOML configuration.
//
// A key is an exported struct field. Its doc comment becomes its entry in
// docs/reference/configuration.md (go test ./internal/config -update). Package tomlbind lists
// the types that it may have, and the tags that give its name, default and range. One more tag,
// restart:"true", says that a reload cannot change the key, nor any key below it.
//
// What tags cannot say goes in a method check(p problems) of the table's struct. It runs
// once the whole file is read, inner tables first and in the order of the fields, and may
// fill in values that derive from others.
package config

// Config is a whole configuration, checked and with its defaults filled in.
type Config struct {
	// DataDir is the folder for sessions, certificates and keys. The default is the
	// system's state folder: `$STATE_DIRECTORY` under systemd, `/var/lib/mqttwall` for root,
	// `$XDG_STATE_HOME/mqttwall` or `~/.local/state/mqttwall` for other users,
	// `~/Library/Application Support/mqttwall` on macOS and `%LocalAppData%\mqttwall` on Windows.
	DataDir Path `toml:"data_dir" restart:"true"`

	Listeners  []Listener  `toml:"listener" required:"true"`
	ACME       ACME        `toml:"acme" restart:"true"`
	Upstreams  []Upstream  `toml:"upstream" required:"true"`
	Routes     []Route     `toml:"route"`
	Auth       Auth        `toml:"auth"`
	Validation Validation  `toml:"validation"`
	Limits     Limits      `toml:"limits"`
	Sessions   Sessions    `toml:"sessions"`
	Store      Store       `toml:"store" restart:"true"`
	Rules      []Rule      `toml:"rule"`
	Policy     Policy      `toml:"policy"`
	Exceptions []Exception `toml:"exception"`
	Bans       Bans        `toml:"bans"`
	Audit      Audit       `toml:"audit"`
	Log        Log         `toml:"log"`
	Admin      Admin       `toml:"admin" restart:"true"`
	History    History     `toml:"history" restart:"true"`

	// File is the absolute path that Load read, and empty for any other source.
	File string `toml:"-"`
	// Warnings are settings that are valid but probably not what was meant.
	Warnings []Problem `toml:"-"`

	given map[string]bool // the key paths that the file sets
}

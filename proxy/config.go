package proxy

import "github.com/mqttwall/mqttwall/internal/config"

// Config is a checked configuration. Its keys are those of the config file.
type Config struct {
	settings *config.Config
}

// LoadConfig reads and checks a config file. The error lists every mistake in it.
func LoadConfig(path string) (*Config, error) { return wrapConfig(config.Load(path)) }

// ParseConfig is LoadConfig for a file's contents. Relative paths start at dir.
func ParseConfig(toml []byte, dir string) (*Config, error) {
	return wrapConfig(config.Parse(toml, dir))
}

// SimpleConfig has one upstream URL, one listener URL and the default of every other key. An empty
// listen or dataDir takes its default too.
func SimpleConfig(upstream, listen, dataDir string) (*Config, error) {
	return wrapConfig(config.FromFlags(upstream, listen, dataDir))
}

func wrapConfig(settings *config.Config, err error) (*Config, error) {
	if err != nil {
		return nil, err
	}
	return &Config{settings}, nil
}

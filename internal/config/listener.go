package config

// Listener is an address that devices connect to.
type Listener struct {
	// URL is the scheme (mqtt, mqtts, ws or wss), address and port.
	URL URL `toml:"url" required:"true" restart:"true"`
	// Name stands for the listener in rules and logs. The default is its URL.
	Name string `toml:"name" restart:"true"`
}

func (l *Listener) check(problems) {
	if l.Name == "" {
		l.Name = l.URL.String()
	}
}

package config

// History keeps each client's connects, refusals, subscriptions, findings and ends, for
// `mqttwall clients history` and the console. It is kept only while `listen` of [admin] is set.
type History struct {
	// MaxAge is how long an event is kept.
	MaxAge Duration `toml:"max_age" default:"168h" min:"1s"`
	// MaxBytes limits the events of all clients together. 0 keeps no history.
	MaxBytes Size `toml:"max_bytes" default:"256MiB" max:"1GiB"`
}

func (h *History) check(p problems) {
	if h.MaxBytes > 0 && h.MaxBytes < 1<<20 {
		p.Errorf("max_bytes", `must be at least "1MiB", or 0 to keep no history`)
	}
}

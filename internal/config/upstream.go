package config

// Upstream is a broker that mqttwall stands in front of.
type Upstream struct {
	// Name stands for the upstream in routes and logs. It is optional when there is one.
	Name string `toml:"name" default:"main"`
	// URL is the broker's scheme (mqtt, mqtts, ws or wss), address and port.
	URL URL `toml:"url" required:"true"`
	// MaxInflight is the most unacknowledged publishes on one link.
	MaxInflight int `toml:"max_inflight" default:"16" min:"1" max:"65535"`
	// MaxPacketSize is what this broker can take, both ways. The default is that of [limits].
	MaxPacketSize Size `toml:"max_packet_size"`
}

func (u *Upstream) check(p problems) {
	if !p.isSet("max_packet_size") {
		u.MaxPacketSize = p.config.Limits.MaxPacketSize
	}
}

package config

// Limits bound what a client can make mqttwall spend.
type Limits struct {
	// MaxPacketSize is the largest packet accepted. A CONNECT has a smaller limit of its own.
	MaxPacketSize Size `toml:"max_packet_size" default:"16MiB" min:"2B" max:"268435460B"`
	// ConnectTimeout is how long a new connection has to get its CONNECT answered.
	ConnectTimeout Duration `toml:"connect_timeout" default:"30s" min:"1ms"`
}

package config

import (
	"math"

	"github.com/mqttwall/mqttwall/internal/budget"
)

// Limits bound what a client can make mqttwall spend.
type Limits struct {
	// MaxPacketSize is the largest packet accepted. A larger one is refused from its header alone.
	MaxPacketSize Size `toml:"max_packet_size" default:"16MiB" min:"2B" max:"268435460B"`
	// MaxConnectSize is the largest CONNECT accepted, which comes before anyone has logged in.
	MaxConnectSize Size `toml:"max_connect_size" default:"256KiB" min:"16B" max:"268435460B"`
	// MaxSubscribeSize is the largest SUBSCRIBE or UNSUBSCRIBE accepted. Each of its filters is
	// judged by the rules while other connections wait.
	MaxSubscribeSize Size `toml:"max_subscribe_size" default:"1MiB" min:"16B" max:"268435460B"`
	// MaxConnections is the most client connections at once, over all listeners; further ones wait
	// to be accepted. 0 takes as many as the limit on open files has room for.
	MaxConnections int `toml:"max_connections" default:"0"`
	// MaxPendingLogins is the most connections at once that have not logged in. When there are that
	// many, one that has sent no CONNECT within five seconds makes way for the next.
	MaxPendingLogins int `toml:"max_pending_logins" default:"4096" min:"1"`
	// MemoryBudget is how much memory the node uses at most, apart from a fixed cost for each
	// connection and session. 0 takes 512 MiB, or four fifths of the container's limit if that is less.
	// Any other value must be at least 64 MiB.
	MemoryBudget Size `toml:"memory_budget" default:"0B"`
	// FrameTimeout is how long a client may send nothing in the middle of a packet.
	FrameTimeout Duration `toml:"frame_timeout" default:"1m" min:"1s"`
	// ConnectTimeout is how long a new connection has to get its CONNECT answered.
	ConnectTimeout Duration `toml:"connect_timeout" default:"30s" min:"1ms"`
	// WriteTimeout is how long a client or broker may leave what is sent to it unread before its
	// connection is closed. A subscriber that stops reading can freeze a broker.
	WriteTimeout Duration `toml:"write_timeout" default:"30s" min:"1ms"`
	// StopTimeout is how long a stop waits for connections to close in good order.
	StopTimeout Duration `toml:"stop_timeout" default:"5s" min:"1ms"`
}

func (l *Limits) check(p problems) {
	const leastMemory = 64 << 20
	if l.MemoryBudget != 0 && l.MemoryBudget < leastMemory {
		p.Errorf("memory_budget", "must be 0 or at least 64MiB, as the program and its store need most of that")
	} else if fits := budget.LargestPacket(l.Memory()); int64(l.MaxPacketSize) > fits {
		p.Warnf("max_packet_size", "packets of over %d KiB can take the node over its memory_budget; lower the one or raise the other", fits>>10)
	}
}

// Memory returns the memory budget outside a container.
func (l *Limits) Memory() int64 { return budget.MemoryFor(int64(l.MemoryBudget), math.MaxInt64) }

package gate

import (
	"sync/atomic"

	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Lane is what connections are counted by.
type Lane struct {
	Listener string
	Path     Path
}

// ConnectionCount counts the connections of one Lane: those that are registered, and all that were ever accepted.
type ConnectionCount struct {
	Open, Total uint64
}

func (r *registry) count(p *Peer) *ConnectionCount {
	lane := Lane{p.client.Listener, p.entry.path}
	if r.counts[lane] == nil {
		r.counts[lane] = new(ConnectionCount)
	}
	return r.counts[lane]
}

// Connections returns the counts of every Lane that has had a connection.
func (g *Gate) Connections() map[Lane]ConnectionCount {
	g.registry.mu.Lock()
	defer g.registry.mu.Unlock()
	counts := make(map[Lane]ConnectionCount, len(g.registry.counts))
	for lane, count := range g.registry.counts {
		counts[lane] = *count
	}
	return counts
}

// Volume is an amount of traffic. A frame that closed its connection adds no bytes.
type Volume struct {
	Frames, Bytes uint64
}

// Traffic is what has been received, indexed by validate.Direction and packet.Type.
type Traffic [2][packet.AUTH + 1]Volume

// trafficShards keeps the loops from contending for one cache line.
const trafficShards = 32

type trafficShard [2][packet.AUTH + 1]struct{ frames, bytes atomic.Uint64 }

func (p *Peer) count(from validate.Direction, t packet.Type, frames, size int) {
	counter := &p.gate.traffic[p.serial%trafficShards][from][t]
	counter.frames.Add(uint64(frames)) //nolint:gosec // a count is not negative
	counter.bytes.Add(uint64(size))    //nolint:gosec // a size is not negative
}

// Traffic returns the totals since the start.
func (g *Gate) Traffic() (sum Traffic) {
	for i := range g.traffic {
		for from := range sum {
			for t := range sum[from] {
				counter := &g.traffic[i][from][t]
				sum[from][t].Frames += counter.frames.Load()
				sum[from][t].Bytes += counter.bytes.Load()
			}
		}
	}
	return sum
}

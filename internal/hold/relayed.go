package hold

import (
	"context"

	"github.com/mqttwall/mqttwall/internal/flow"
	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Broker is what an upstream's relayed clients share with its links.
type Broker struct{ group *group }

// Broker returns that of the named upstream.
func (ad Admitter) Broker(upstream string) Broker { return Broker{ad.host.groups.of(upstream)} }

// Window returns the upstream's room for publishing.
func (b Broker) Window() *flow.Window { return &b.group.window }

// Connect runs attempt, which logs a client in. If the broker is full, it closes the link of an
// absent device and runs attempt again.
func (b Broker) Connect(ctx context.Context, attempt func() protocol.Answer) {
	b.group.room.connect(ctx, attempt)
}

// Understood says that the broker has sent a CONNACK at the protocol level of connect.
func (b Broker) Understood(connect *packet.Connect) { b.group.levels.answered(connect) }

// RefusesLevel reports whether it is for its protocol level that an address has given connect no CONNACK.
func (b Broker) RefusesLevel(ctx context.Context, up *upstream.Upstream, address string, connect *packet.Connect) bool {
	return b.group.levels.refuses(ctx, up, address, connect)
}

// Occupy counts a connection to the broker until free is called.
func (b Broker) Occupy() (free func()) { return b.group.room.occupy() }

// Admitted follows each client's login, held or relayed. It may close the links of absent devices
// to keep the node within its open files.
func (ad Admitter) Admitted() {
	const perClient = 2 // its own connection, and one to the broker
	ad.host.files.makeUp(perClient)
}

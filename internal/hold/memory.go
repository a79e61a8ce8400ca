package hold

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// What a session may keep without being charged. This is its fixed cost.
const (
	freeTraffic = 2 * budget.Small
	freeFilters = 16 << 10
)

// account is a session's part in the node's memory budget. The actor's lock guards it.
type account struct {
	// traffic and uncommitted may be read without the lock.
	traffic, uncommitted atomic.Int32
	// bound says that its changes must be in the next commit, together with those of its hub.
	bound   atomic.Bool
	filters int32
	// committing is the size of the Ready that is being committed.
	committing int32
}

func bounded(bytes int) int32 { return int32(min(max(0, bytes), math.MaxInt32)) } //nolint:gosec // it is in range

// update charges what machine holds now. A nil machine holds nothing.
func (c *account) update(memory *budget.Memory, machine *session.Machine) {
	var traffic, filters int32
	if machine != nil {
		traffic, filters = bounded(machine.Memory()+int(c.committing)-freeTraffic), bounded(machine.FilterMemory()-freeFilters)
		c.uncommitted.Store(bounded(machine.Uncommitted()))
	}
	if traffic != c.traffic.Load() {
		memory.Traffic.Charge(int(traffic - c.traffic.Swap(traffic)))
	}
	memory.Filters.Charge(int(filters - c.filters))
	c.filters = filters
}

// filterRoom returns how much memory the session's subscriptions may take in all.
func (c *account) filterRoom(pool *budget.Pool) int {
	return freeFilters + max(0, int(c.filters)+int(pool.Limit()-pool.Used()))
}

// makeRoomKnown tells the machine how much of the node's budgets is left for what f asks.
func (a *actor) makeRoomKnown(f *validate.Frame) {
	switch f.Header.Type {
	case packet.PUBLISH:
		a.checkRoom(f.Size)
	case packet.SUBSCRIBE:
		a.machine.SetFilterRoom(a.account.filterRoom(&a.host.Memory.Filters))
	default:
	}
}

// keepBudgets has sessions give back, once a second, the memory and the files that others need.
func (h *host) keepBudgets() {
	for tick := time.Tick(time.Second); ; {
		select {
		case <-tick:
		case <-h.life.Done():
			return
		}
		if h.Memory.Traffic.Tight() {
			for _, a := range h.node.Sessions.All() {
				if a.account.traffic.Load() > 0 {
					a.Wake()
				}
			}
		}
		h.wakeDue()
		const perRound = 100
		h.files.makeUp(perRound)
	}
}

package budget

import (
	"cmp"
	"context"
	"math"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// The names under which the budgets are audited.
const (
	MemoryRule = "budget.memory"
	FilesRule  = "budget.files"
	LoginsRule = "budget.logins"
)

const defaultMemory = 512 << 20

// Memory shares a node's memory budget out. What its pools leave is for the store, for copies that
// live only for a moment, and for garbage that is not yet collected.
type Memory struct {
	// Traffic is for unfinished frames, unsent output, uncommitted changes and messages read ahead.
	Traffic Pool
	// Logins is for large handshakes and CONNECTs, so that strangers take nothing from clients that have logged in.
	Logins Pool
	// Filters is for the subscriptions of sessions that have many. Nobody waits for it.
	Filters Pool

	total atomic.Int64
}

// ContainerLimit returns the memory limit of the process's control group, or math.MaxInt64.
func ContainerLimit() int64 {
	limit, err := memlimit.FromCgroup()
	if err != nil {
		return math.MaxInt64
	}
	return int64(min(limit, math.MaxInt64)) //nolint:gosec // it is capped
}

// MemoryFor returns the budget that follows from the setting, where 0 stands for the default.
func MemoryFor(setting, containerLimit int64) int64 {
	return cmp.Or(setting, min(defaultMemory, containerLimit/5*4))
}

// LargestPacket returns what a budget has room for. A held message is in memory many times over on
// its way through the store.
func LargestPacket(total int64) int64 { return total / 32 }

// SetTotal may be called at any time.
func (m *Memory) SetTotal(bytes int64) {
	m.total.Store(bytes)
	m.Traffic.SetLimit(bytes / 4)
	m.Logins.SetLimit(bytes / 16)
	m.Filters.SetLimit(bytes / 8)
}

// Total returns what SetTotal was given.
func (m *Memory) Total() int64 { return m.total.Load() }

// RelaxCollector has Go collect half as often until restore is called, as far as the container has room.
func RelaxCollector() (restore func()) {
	percent, limit := debug.SetGCPercent(200), debug.SetMemoryLimit(ContainerLimit()/4*3)
	return func() {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
	}
}

// GuideCollector keeps Go's soft memory limit in step with the budget until ctx ends. sockets
// counts the node's connections, whose fixed cost comes on top.
func (m *Memory) GuideCollector(ctx context.Context, sockets func() int) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	usual := debug.SetGCPercent(100)
	debug.SetGCPercent(usual)
	defer debug.SetGCPercent(usual)
	container := ContainerLimit()
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	// A start with many sessions leaves garbage, which a quiet node would keep for minutes.
	if metrics.Read(live); live[0].Value.Uint64() >= largeHeap {
		debug.FreeOSMemory()
	}
	for tick := time.Tick(time.Second); ; {
		metrics.Read(live)
		inUse := int64(live[0].Value.Uint64() + live[1].Value.Uint64()) //nolint:gosec // far below the sign bit
		debug.SetMemoryLimit(SoftLimit(m.Total(), container, inUse, sockets()))
		if usual == 100 { // otherwise GOGC is set
			debug.SetGCPercent(HeadroomPercent(inUse, sockets()))
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

const largeHeap = 64 << 20

// HeadroomPercent says how far the heap may grow beyond what is in use. Garbage comes from
// connections, so sleeping sessions should not double it.
func HeadroomPercent(inUse int64, sockets int) int {
	const least, perSocket = 16 << 20, 64 << 10
	if inUse < largeHeap {
		return 100
	}
	return int(max(15, min(100, 100*(least+perSocket*int64(sockets))/inUse)))
}

// SoftLimit leaves room for the program's own code, and for the collector being late. It stays
// above what is in use, as the collector would otherwise run without end.
func SoftLimit(total, containerLimit, inUse int64, sockets int) int64 {
	const perSocket = 8 << 10
	return max(min(total/4*3+perSocket*int64(sockets), containerLimit/4*3), inUse/4*5)
}

package proxy

import (
	"context"
	"os"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/observe/metrics"
	"github.com/mqttwall/mqttwall/internal/store/open"
)

// budgets are what all clients of the server share.
type budgets struct {
	memory      budget.Memory
	connections budget.Connections
}

func (s *Server) configureBudgets(cfg *config.Config) {
	limits := &cfg.Limits
	total := budget.MemoryFor(int64(limits.MemoryBudget), budget.ContainerLimit())
	s.budgets.memory.SetTotal(total)
	s.budgets.connections.Configure(budget.ConnectionLimits{
		OpenFiles: openFileLimit(), MaxClients: limits.MaxConnections, MaxPending: limits.MaxPendingLogins,
	})
	// The config has warned of a budget that is too small whatever the container.
	if fits := budget.LargestPacket(total); int64(limits.MaxPacketSize) > fits && total < limits.Memory() {
		s.log.Warn().Int64("memory_budget", total).Int64("largest_safe_packet", fits).
			Msg("the largest packets can take the node over its memory budget; lower limits.max_packet_size, or give it more memory")
	}
}

// ofStore is half of the reserved files, and a quarter of the memory.
func (b *budgets) ofStore() open.Budget {
	const enoughFiles = 256
	return open.Budget{OpenFiles: min(budget.ReservedFiles(openFileLimit())/2, enoughFiles), Memory: b.memory.Total() / 4}
}

func adminConnections() int { return max(2, budget.ReservedFiles(openFileLimit())/8) }

// guideCollector leaves Go's soft limit to whoever has set one.
func (s *Server) guideCollector(ctx context.Context) {
	if s.ownsProcess && os.Getenv("GOMEMLIMIT") == "" {
		s.budgets.memory.GuideCollector(ctx, s.driver.Open)
	}
}

func (s *Server) budgetUse() []metrics.BudgetUse {
	memory, conns, sessions := &s.budgets.memory, s.budgets.connections.Use(), &s.config.Load().Sessions
	return []metrics.BudgetUse{
		{Name: metrics.BudgetMemory, Used: memory.Traffic.Used(), Limit: memory.Traffic.Limit()},
		{Name: metrics.BudgetFilters, Used: memory.Filters.Used(), Limit: memory.Filters.Limit()},
		{Name: metrics.BudgetFiles, Used: int64(conns.Files), Limit: int64(conns.MaxFiles)},
		{Name: metrics.BudgetPendingLogins, Used: int64(conns.Pending), Limit: int64(conns.MaxPending)},
		{Name: metrics.BudgetQueues, Used: s.held.sessions.QueuedBytes(), Limit: int64(sessions.MaxTotalBytes)},
		{Name: metrics.BudgetDeadLetters, Used: s.held.letters.Used(), Limit: int64(sessions.MaxDeadLetterBytes)},
		{Name: metrics.BudgetSessionsPerIdentity, Used: int64(s.held.sessions.MostSessions()), Limit: int64(sessions.MaxPerIdentity)},
	}
}

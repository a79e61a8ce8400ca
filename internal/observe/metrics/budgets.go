package metrics

// The values of BudgetUse.Name, and so of the label "budget".
const (
	BudgetMemory              = "memory_bytes"
	BudgetFilters             = "filter_bytes"
	BudgetFiles               = "files"
	BudgetPendingLogins       = "pending_logins"
	BudgetQueues              = "queued_bytes"
	BudgetDeadLetters         = "dead_letter_bytes"
	BudgetSessionsPerIdentity = "sessions_per_identity" // Used is that of the identity that has most
)

// BudgetUse is the state of one node-wide budget. A Limit of 0 means that there is none.
type BudgetUse struct {
	Name        string
	Used, Limit int64
}

func (c *collector) readBudgets(values scrape) {
	values[memoryWaiting.with()] = 0
	if c.MemoryWaiting != nil {
		values[memoryWaiting.with()] = float64(c.MemoryWaiting())
	}
	if c.Budgets == nil {
		return
	}
	for _, budget := range c.Budgets() {
		values[budgetUsed.with(budget.Name)] = float64(budget.Used)
		values[budgetLimit.with(budget.Name)] = float64(budget.Limit)
	}
}

package metrics

var (
	historyUp   = define(gauge, "history_up", "0 while the clients' history cannot be written.")
	historyLost = define(counter, "history_lost_events_total", "Events that came faster than the clients' history could keep them.")
)

func (c *collector) readHistory(values scrape) {
	values[historyUp.with()] = oneIf(c.History == nil || !c.History.Failing())
	values[historyLost.with()] = 0
	if c.History != nil {
		values[historyLost.with()] = float64(c.History.Lost())
	}
}

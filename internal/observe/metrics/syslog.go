package metrics

var (
	syslogUp     = define(gauge, "audit_syslog_up", "0 while the syslog server is known to take no records.")
	syslogQueued = define(gauge, "audit_syslog_queued_bytes", "Bytes of the audit records that wait for the syslog server.")
	syslogLost   = define(counter, "audit_syslog_lost_records_total", "Audit records that found no room in the queue for syslog.")
	syslogBreaks = define(counter, "audit_syslog_breaks_total", "Connections to the syslog server that broke after use, and so may have lost records.")
)

func (c *collector) readSyslog(values scrape) {
	status := c.Syslog.Status()
	values[syslogUp.with()] = oneIf(status.Err == nil)
	values[syslogQueued.with()] = float64(status.Queued)
	values[syslogLost.with()] = float64(status.Lost)
	values[syslogBreaks.with()] = float64(status.Breaks)
}

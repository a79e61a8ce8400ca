package metrics

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/certs"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/gate/auth"
	"github.com/mqttwall/mqttwall/internal/hold"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/internal/observe/syslog"
	"github.com/mqttwall/mqttwall/internal/observe/timeline"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/store/open"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Sources are the parts of a running node, which are read at every scrape.
type Sources struct {
	Config       func() *config.Config
	Ready        func() error
	Certificates func() []certs.Info
	Gate         *gate.Gate
	Audit        *audit.Log
	Syslog       *syslog.Sender // may be nil
	History      *timeline.Log  // may be nil
	Store        *open.Opened
	Sessions     *hold.Manager
	Router       *upstream.Router
	// Budgets and MemoryWaiting may be nil, for none.
	Budgets       func() []BudgetUse
	MemoryWaiting func() int
}

// maxScrapes is how many may run at once, as each visits every session and needs no token.
const maxScrapes = 4

// Handler serves the metrics, with those of the Go runtime and the process.
func Handler(events *Events, sources Sources) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		&collector{sources, events}, events.commits, collectors.NewBuildInfoCollector(),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
}

type collector struct {
	Sources
	events *Events
}

// scrape has one value for each series, as a repeated one would fail the whole scrape.
type scrape map[series]float64

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, f := range catalogue {
		if f.Type != histogram {
			out <- f.desc
		}
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	values, now := scrape{}, time.Now()
	for s, n := range c.events.snapshot() {
		values[s] = float64(n)
	}
	c.readNode(values, now)
	c.readSyslog(values)
	c.readHistory(values)
	c.readBudgets(values)
	c.readTraffic(values)
	c.readUpstreams(values, now)
	c.readSharedLinks(values)
	c.readCounts(values)
	c.readCertificates(values)
	for s, value := range values {
		kind := prometheus.GaugeValue
		if s.family.Type == counter {
			kind = prometheus.CounterValue
		}
		metric, err := prometheus.NewConstMetric(s.family.desc, kind, value, s.labels[:len(s.family.Labels)]...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(s.family.desc, err)
		}
		out <- metric
	}
}

func (c *collector) readNode(values scrape, now time.Time) {
	values[ready.with()] = oneIf(c.Ready() == nil)
	values[reloadOK.with()] = oneIf(!c.events.reloadFailed.Load())
	values[auditUp.with()] = oneIf(c.Audit.Err() == nil)
	values[logDropped.with()] = float64(logging.DroppedLines())
	values[activeBans.with()] = float64(len(c.Gate.Bans.List(now)))
	values[activeBlocks.with()] = float64(len(c.Gate.Blocks.List()))
	values[storeUp.with()] = oneIf(c.Sessions.Err() == nil)
	space := c.Store.Space()
	values[storeUsed.with()] = float64(space.Used)
	if space.Free >= 0 {
		values[storeFree.with()] = float64(space.Free)
	}
}

func (c *collector) readTraffic(values scrape) {
	cfg, lanes := c.Config(), c.Gate.Connections()
	values[maxConns.with()] = float64(cfg.Limits.MaxConnections)
	for _, listener := range cfg.Listeners {
		// increase() misses the step by which a series appears.
		values[refusedLogins.with(listener.Name, auth.RefusedRule)] = 0
		for _, path := range []gate.Path{gate.Relayed, gate.Held} {
			lane := gate.Lane{Listener: listener.Name, Path: path}
			if _, used := lanes[lane]; !used {
				lanes[lane] = gate.ConnectionCount{}
			}
		}
	}
	for refused, count := range c.Gate.RefusedLogins() {
		values[refusedLogins.with(refused.Listener, refused.Cause)] = float64(count)
	}
	for lane, count := range lanes {
		values[openConns.with(lane.Listener, lane.Path.String())] = float64(count.Open)
		values[conns.with(lane.Listener, lane.Path.String())] = float64(count.Total)
	}
	for direction, volumes := range c.Gate.Traffic() {
		from := validate.Direction(direction).String()
		for t := packet.CONNECT; t <= packet.AUTH; t++ {
			values[frames.with(from, t.String())] = float64(volumes[t].Frames)
			values[frameBytes.with(from)] += float64(volumes[t].Bytes)
		}
	}
}

// pauseReasons have a series even at 0, so that an alert can see the first link pause.
var pauseReasons = []string{
	link.PausedForCredentials, link.PausedForEvictions, link.PausedForDeadLetters, link.PausedForStore,
	link.PausedForUpstream, link.PausedForRoom, link.PausedForSharing,
}

func (c *collector) readUpstreams(values scrape, now time.Time) {
	c.Router.Refresh(context.Background())
	totals := map[string]*hold.Totals{}
	for _, u := range c.Router.All() {
		totals[u.Name()] = &hold.Totals{}
		for _, health := range u.Health() {
			values[upstreamUp.with(u.Name(), health.URL)] = oneIf(health.Up)
		}
	}
	for view := range c.Sessions.Local() {
		// A reload may have removed the session's upstream.
		if totals[view.Owner.Upstream] == nil {
			totals[view.Owner.Upstream] = &hold.Totals{}
		}
		totals[view.Owner.Upstream].Add(view)
		if view.Paused != "" {
			values[pausedLinks.with(view.Owner.Upstream, view.Paused)]++
		}
	}
	for name, t := range totals {
		for _, reason := range pauseReasons {
			values[pausedLinks.with(name, reason)] += 0
		}
		values[sessions.with(name, "connected")] = float64(t.Sessions - t.Away)
		values[sessions.with(name, "away")] = float64(t.Away)
		values[releasing.with(name)] = float64(t.Releasing)
		for status, n := range t.Links {
			values[links.with(name, hold.LinkStatus(status).String())] = float64(n)
		}
		values.addQueues(name, "device", &t.ToDevice, now)
		values.addQueues(name, "broker", &t.ToBroker, now)
	}
}

func (c *collector) readSharedLinks(values scrape) {
	for _, l := range c.Sessions.SharedLinks() {
		values[sharedLinkUp.with(l.Upstream)] = oneIf(l.LinkStatus() == hold.LinkUp && l.Trouble == nil)
		values[sharedSessions.with(l.Upstream)] = float64(l.Sessions)
		values[sharedConns.with(l.Upstream)] = float64(l.Connections)
	}
}

func (values scrape) addQueues(upstream, to string, q *hold.QueueTotals, now time.Time) {
	values[queuedMessages.with(upstream, to)] = float64(q.Messages)
	values[queuedBytes.with(upstream, to)] = float64(q.Bytes)
	values[deepestQueue.with(upstream, to)] = float64(q.Deepest)
	var age time.Duration
	if !q.Oldest.IsZero() {
		age = max(now.Sub(q.Oldest), 0)
	}
	values[oldestMessage.with(upstream, to)] = age.Seconds()
}

func (c *collector) readCertificates(values scrape) {
	for _, cert := range c.Certificates() {
		labels := []string{cert.Listener, "", cert.KeyType}
		if len(cert.Names) > 0 {
			labels[1] = cert.Names[0]
		}
		values[certStart.with(labels...)] = float64(cert.NotBefore.Unix())
		values[certExpiry.with(labels...)] = float64(cert.NotAfter.Unix())
	}
}

func oneIf(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

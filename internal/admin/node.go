package admin

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/edge/certs"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/hold"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/observe/history"
	"github.com/mqttwall/mqttwall/internal/observe/metrics"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// reload is audited by the node, as one by SIGHUP is.
func (s *Server) reload(*call) (api.Reloaded, error) {
	needRestart, err := s.node.Reload()
	if err != nil {
		return api.Reloaded{}, failure(http.StatusUnprocessableEntity, "the old config stays: %v", err)
	}
	outcome := api.Reloaded{NeedRestart: append([]string{}, needRestart...)}
	for view := range s.node.Sessions.Local() {
		if view.Paused == link.PausedForUpstream {
			outcome.Stranded++
		}
	}
	return outcome, nil
}

func (s *Server) backup(c *call) error {
	c.audit("backup", "", "The operator took a backup, with the key.")
	_, err := s.node.Store.Backup(c.ctx(), c.stream("application/octet-stream"))
	return err
}

func (s *Server) sample() history.Sample {
	traffic := s.node.Gate.Traffic()
	return history.Sample{
		Time:            time.Now().UTC().Truncate(time.Millisecond),
		ClientPublishes: traffic[validate.FromClient][packet.PUBLISH].Frames,
		BrokerPublishes: traffic[validate.FromBroker][packet.PUBLISH].Frames,
		Violations:      s.events.Total(audit.Violation),
		Refusals:        s.events.Total(audit.Denied),
	}
}

func (s *Server) status(c *call) (api.Status, error) {
	s.node.Router.Refresh(c.ctx())
	cfg, space := s.node.Config(), s.node.Store.Space()
	status := api.Status{
		Time: time.Now().UTC(), Node: s.node.Store.Node(), Shared: cfg.Store.Shared(), Mode: cfg.Validation.Mode, Hold: cfg.Sessions.Hold,
		StoreUsed: space.Used, StoreFree: space.Free, Upstreams: s.addresses(), Certificates: mapped(s.node.Certificates(), certificateOf),
	}
	if err := s.node.Ready(); err != nil {
		status.Problem = err.Error()
	}
	for lane, count := range s.node.Gate.Connections() {
		if lane.Path == gate.Held {
			status.Held += count.Open
		} else {
			status.Relayed += count.Open
		}
	}
	s.sumSessions(&status)
	status.Warnings = slices.Concat(brokerWarnings(status.Upstreams), warningsOf(&status), budgetWarnings(&s.node.Sources))
	addSharedLinks(&status, s.node.Sessions.SharedLinks())
	if s.node.Gate.UpstreamLoginRefused() {
		status.Warnings = append(status.Warnings, "a broker has refused its upstream's username and password in the last minute; mend them and reload")
	}
	past := s.history.Report(status.Time)
	status.Started, status.Offenders, status.Violations, status.Dropped = past.Started, past.Offenders, past.Violations, past.Dropped
	status.History = slices.Concat(past.Samples, []history.Sample{s.sample()})
	return status, nil
}

const deepestShown = 10

func (s *Server) sumSessions(status *api.Status) {
	depth := func(v *hold.View) int { return v.ToDevice.Messages + v.ToBroker.Messages }
	var totals hold.Totals
	var deepest []hold.View
	status.Paused, status.Stranded.First = map[string]int{}, []api.StrandedSession{}
	for view := range s.node.Sessions.Local() {
		totals.Add(view)
		if reason := view.PauseReason(); reason != "" {
			status.Paused[reason]++
		}
		if view.Paused == link.PausedForUpstream {
			status.Stranded.Add(view.ClientID, view.Owner.Upstream)
		}
		place, _ := slices.BinarySearchFunc(deepest, view, func(a hold.View, b *hold.View) int {
			return cmp.Or(cmp.Compare(depth(b), depth(&a)), cmp.Compare(a.ClientID, b.ClientID))
		})
		if place < deepestShown {
			deepest = slices.Insert(deepest[:min(len(deepest), deepestShown-1)], place, *view)
		}
	}
	status.Sessions, status.Away, status.Releasing = totals.Sessions, totals.Away, totals.Releasing
	status.ToDevice, status.ToBroker = queueOf(totals.ToDevice.Backlog), queueOf(totals.ToBroker.Backlog)
	status.Deepest, status.Links = mapped(deepest, sessionOf), map[string]int{}
	for state, n := range totals.Links {
		status.Links[hold.LinkStatus(state).String()] = n
	}
}

func brokerWarnings(addresses []api.Address) (warnings []string) {
	for _, a := range addresses {
		if !a.Up {
			warnings = append(warnings, fmt.Sprintf("%sof upstream %s at %s is down: %s", api.BrokerWarning, a.Upstream, a.URL, a.Problem))
		}
	}
	return warnings
}

func warningsOf(status *api.Status) (warnings []string) {
	if n := status.Stranded.Count; n > 0 {
		warnings = append(warnings, fmt.Sprintf("the config lacks the upstream of %d of the held sessions; put it back, or move or purge them", n))
	}
	if n := status.Paused[link.PausedForRoom]; n > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of the links are shed to make room for clients, so their absent devices may miss messages; the broker or the limit on open files has no room for them", n))
	}
	return warnings
}

func addSharedLinks(status *api.Status, links []hold.SharedLink) {
	slices.SortStableFunc(links, func(a, b hold.SharedLink) int { return cmp.Compare(a.Upstream, b.Upstream) })
	for _, l := range links {
		link := api.SharedLink{Upstream: l.Upstream, State: l.LinkStatus().String(), Topics: append([]string{}, l.Topics...), Sessions: l.Sessions, Connections: l.Connections}
		if l.Trouble != nil {
			link.Problem = l.Trouble.Detail
			status.Warnings = append(status.Warnings, fmt.Sprintf("upstream %s: %s", l.Upstream, link.Problem))
		}
		status.SharedLinks = append(status.SharedLinks, link)
	}
}

// budgetWarnings names each budget that is nearly spent.
func budgetWarnings(node *metrics.Sources) (warnings []string) {
	if node.Budgets == nil {
		return nil
	}
	if n := node.MemoryWaiting(); n > 0 {
		warnings = append(warnings, fmt.Sprintf("%d large packets wait for memory; see limits.memory_budget", n))
	}
	for _, b := range node.Budgets() {
		if b.Limit > 0 && float64(b.Used) >= 0.9*float64(b.Limit) {
			warnings = append(warnings, fmt.Sprintf("the budget %s is nearly spent, with %d of %d", b.Name, b.Used, b.Limit))
		}
	}
	return warnings
}

func (s *Server) addresses() (all []api.Address) {
	for _, u := range s.node.Router.All() {
		for _, h := range u.Health() {
			address := api.Address{Upstream: u.Name(), URL: h.URL, Up: h.Up, Since: h.Since.UTC(), Checked: h.Checked.UTC(), Probing: h.Probing}
			if h.Err != nil {
				address.Problem = h.Err.Error()
			}
			all = append(all, address)
		}
	}
	return all
}

func certificateOf(c *certs.Info) api.Certificate {
	return api.Certificate{
		Listener: c.Listener, Source: c.Source, Names: append([]string{}, c.Names...), KeyType: c.KeyType,
		Issuer: c.Issuer, NotBefore: c.NotBefore, NotAfter: c.NotAfter,
	}
}

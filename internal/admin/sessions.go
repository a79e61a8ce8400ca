package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/hold"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
)

func sessionOf(v *hold.View) api.Session {
	if v.Damaged {
		return damagedSession(v.ClientID, v.Node)
	}
	s := api.Session{
		Identity: identityOf(v.ClientID, &v.Owner), Node: v.Node, Device: "connected", AwaySince: v.Away.UTC(), Paused: v.PauseReason(),
		HasWill: v.HasWill, SharedLink: v.Shared, Subscriptions: v.Subscriptions, ToDevice: queueOf(v.ToDevice), ToBroker: queueOf(v.ToBroker), Releasing: v.Releasing,
	}
	if !v.Ended.IsZero() {
		s.Device = "ended"
	} else if !v.Away.IsZero() {
		s.Device = "away"
	}
	if v.Local {
		s.Link = v.LinkStatus().String()
	}
	if v.Releasing || !v.Ended.IsZero() {
		s.WaitsFor = waitsFor(v)
	}
	return s
}

func damagedSession(clientID, node string) api.Session {
	return api.Session{Identity: api.Identity{Name: api.NameOf(clientID)}, Node: node, Device: "damaged", WaitsFor: "purge"}
}

func waitsFor(v *hold.View) string {
	switch {
	case !v.Ended.IsZero() && v.ToBroker.Messages == 0 && v.Paused == "credentials":
		return "" // it only remembers a clean start that it cannot log in for
	case v.Ended.IsZero() && (v.ToDevice.Messages > 0 || v.ToBroker.Messages > 0 && v.Paused == "credentials"):
		return "device"
	case v.ToBroker.Messages > 0, !v.Ended.IsZero(), v.Local && v.LinkStatus() != hold.LinkUp:
		return "broker"
	case v.Away.IsZero():
		return "device"
	case v.HasWill:
		return "will"
	}
	return "broker"
}

func queueOf(b queue.Backlog) api.Queue {
	return api.Queue{Messages: b.Messages, InFlight: b.InFlight, Bytes: b.Bytes, Oldest: b.Oldest.UTC()}
}

// upstreamFilter returns a function that keeps the sessions of the upstream that a parameter names,
// or all if it is not given.
func (c *call) upstreamFilter(param string) (func([]hold.View) []hold.View, error) {
	if !c.params.Has(param) {
		return func(views []hold.View) []hold.View { return views }, nil
	}
	name, err := c.required(param)
	return func(views []hold.View) []hold.View {
		return slices.DeleteFunc(views, func(v hold.View) bool { return v.Owner.Upstream != name })
	}, err
}

// sessionBatch is small because the store reads each session with all its subscriptions.
const sessionBatch = 32

// findSessions fills a page, as far as maxScan allows.
func (s *Server) findSessions(ctx context.Context, w window, narrow func([]hold.View) []hold.View) (views []hold.View, next string, err error) {
	after, text := w.after, 0
	for scanned := 0; scanned < maxScan; scanned += sessionBatch {
		var found []hold.View
		if found, after, err = s.node.Sessions.Sessions(ctx, after, sessionBatch, w.match); err != nil {
			return nil, "", err
		}
		found = narrow(found)
		for i, view := range found {
			views, text = append(views, view), text+len(view.ClientID)+len(view.Owner.Username)
			if full, more := len(views) == w.limit || text >= maxPageText, after != "" || i+1 < len(found); full && more {
				return views, cursor(view.ClientID), nil
			}
		}
		if after == "" {
			break
		}
	}
	return views, cursor(after), nil
}

func (s *Server) listSessions(c *call) (page api.Page[api.Session], err error) {
	w, err := c.window()
	if err != nil {
		return page, err
	}
	narrow, err := c.upstreamFilter("upstream")
	if err != nil {
		return page, err
	}
	views, next, err := s.findSessions(c.ctx(), w, narrow)
	return api.Page[api.Session]{Items: mapped(views, sessionOf), Next: next}, err
}

func (s *Server) inspect(c *call) (detail api.SessionDetail, err error) {
	clientID, err := c.required("client_id")
	if err != nil {
		return detail, err
	}
	detail, _, err = s.sessionDetail(c.ctx(), clientID)
	return detail, err
}

func (s *Server) sessionDetail(ctx context.Context, clientID string) (detail api.SessionDetail, owner rules.Client, err error) {
	view, filters, err := s.node.Sessions.Inspect(ctx, clientID)
	if err != nil {
		return detail, owner, err
	}
	return api.SessionDetail{Session: sessionOf(&view), Filters: mapped(filters, func(f *session.Filter) api.Filter {
		return api.Filter{Filter: f.Filter, QoS: uint8(f.QoS)}
	})}, view.Owner, nil
}

func envelopeOf(clientID string, m *queue.Message) api.Envelope {
	topic := string(m.Topic)
	return api.Envelope{
		Name: api.NameOf(clientID), Stored: m.Stored().UTC(), Topic: topic, TopicBytes: logging.Unspellable(topic),
		QoS: uint8(m.QoS), Retain: m.Retain, Size: len(m.Payload),
	}
}

// queued is an api.Message without its content.
type queued struct {
	Queue string `json:"queue"`
	api.Envelope
}

func (s *Server) exportSession(c *call) error {
	detail, err := s.inspect(c)
	if err != nil {
		return err
	}
	clientID, out := detail.Exact(), c.export()
	c.audit("export", clientID, "The operator exported the session's queues.")
	export := func(name string, table store.Table) error {
		return s.node.Sessions.Export(c.ctx(), clientID, table, func(m *queue.Message) error {
			return writeLine(out, queued{name, envelopeOf(clientID, m)}, m)
		})
	}
	if err := export("to_device", store.ToDevice); err != nil {
		return err
	}
	return export("to_broker", store.ToBroker)
}

// changeSession audits a change unless it surely did not happen: one whose commit
// was not awaited may still be stored.
func (c *call) changeSession(action, clientID, detail string, change func(context.Context, string) error) error {
	err := change(c.ctx(), clientID)
	if err == nil {
		c.audit(action, clientID, detail)
	} else if !errors.Is(err, store.ErrNotFound) && !cannotRetry(err) && !errors.Is(err, hold.ErrNoDeadLetter) {
		c.audit(action, clientID, fmt.Sprintf("%s It may not have taken effect: %v.", detail, err))
	}
	return err
}

func (s *Server) reassign(c *call) (done api.Done, err error) {
	clientID, err := c.required("client_id")
	if err != nil {
		return done, err
	}
	if !c.params.Has("username") {
		return done, badRequest("the parameter username is needed; leave it empty for a client without one")
	}
	username, subject := c.params.Get("username"), c.params.Get("certificate_subject")
	detail := fmt.Sprintf("The operator gave the session to the user name %q and the certificate subject %q.", username, subject)
	return api.Done{Count: 1}, c.changeSession("reassign", clientID, detail, func(ctx context.Context, id string) error {
		return s.node.Sessions.Reassign(ctx, id, username, subject)
	})
}

func (s *Server) purge(c *call) (done api.Done, err error) {
	clientID, err := c.required("client_id")
	if err != nil {
		return done, err
	}
	return api.Done{Count: 1}, c.changeSession("purge", clientID, "The operator ended the session and dropped its backlog.", s.node.Sessions.Purge)
}

// maxChanging is how many releases or moves share a commit.
const maxChanging = 64

func (s *Server) chooseSessions(c *call) (views []hold.View, next string, err error) {
	if c.params.Has("client_id") == c.params.Has("match") {
		return nil, "", badRequest("give either client_id or match; match=* is every session")
	}
	narrow, err := c.upstreamFilter("from")
	if err != nil {
		return nil, "", err
	}
	if c.params.Has("client_id") {
		view, _, err := s.node.Sessions.Inspect(c.ctx(), c.params.Get("client_id"))
		return narrow([]hold.View{view}), "", err
	}
	w, err := c.window()
	if err != nil {
		return nil, "", err
	}
	return s.findSessions(c.ctx(), w, narrow)
}

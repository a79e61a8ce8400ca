package admin

import (
	"context"
	"errors"
	"net/http"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/observe/timeline"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// clientSources are the three places that can know a client: this node's connections, the held sessions and the history.
type clientSources struct {
	server *Server
	// node is empty unless the store is shared.
	node string
	// live has the newest connection of each client id.
	live    map[string]*gate.Live
	history *timeline.Reader // nil if none is kept
}

func (s *Server) clientSources(ctx context.Context) (sources clientSources, err error) {
	sources = clientSources{server: s, live: map[string]*gate.Live{}}
	if s.node.Config().Store.Shared() {
		sources.node = s.node.Store.Node()
	}
	all := s.node.Gate.Clients()
	for i := range all {
		sources.live[all[i].Client.ID] = &all[i]
	}
	if s.node.History != nil {
		sources.history, err = s.node.History.Reader(ctx)
	}
	return sources, err
}

func (s *Server) inspectClient(c *call) (detail api.ClientDetail, err error) {
	clientID, err := c.required("client_id")
	if err != nil {
		return detail, err
	}
	sources, err := s.clientSources(c.ctx())
	if err != nil {
		return detail, err
	}
	detail, known, err := sources.lookUp(c.ctx(), clientID)
	if err == nil && !known {
		err = failure(http.StatusNotFound, "no client with this id is connected, has a held session or is in the history")
	}
	return detail, err
}

// dossier gathers what is known of one client. Each source overrides the ones before it.
type dossier struct {
	api.ClientDetail
	client rules.Client
	known  bool
}

func (s *clientSources) lookUp(ctx context.Context, clientID string) (detail api.ClientDetail, known bool, err error) {
	d := dossier{client: rules.Client{ID: clientID}}
	d.Name, d.State, d.Subscriptions = api.NameOf(clientID), api.StateGone, []api.Filter{}
	if s.history != nil {
		past, err := s.history.Timeline(ctx, clientID)
		if err != nil {
			return detail, false, err
		}
		d.addHistory(past, s.node)
	}
	session, owner, err := s.server.sessionDetail(ctx, clientID)
	switch {
	case err == nil:
		d.addSession(&session, &owner, s.node != "")
	case cluster.IsDamage(err):
		d.known, d.Session = true, &api.SessionDetail{Session: damagedSession(clientID, ""), Filters: []api.Filter{}}
	case !errors.Is(err, store.ErrNotFound):
		return detail, false, err
	}
	if live := s.live[clientID]; live != nil {
		d.addConnection(live, s.node)
	}
	d.Blocks = mapped(s.server.node.Gate.Blocks.Matching(d.client), api.BlockOf)
	d.Blocked = len(d.Blocks) > 0
	return d.ClientDetail, d.known || d.Blocked, nil
}

func (d *dossier) addHistory(past timeline.Timeline, ownNode string) {
	d.known, d.LastSeen = past.OfAClient(), past.LastSeen()
	login := past.LastLogin()
	// This node's own list says better who is connected to it.
	for _, open := range past.Open() {
		if open.Node != ownNode {
			d.State, login = api.StateConnected, &open
		}
	}
	if login == nil {
		return
	}
	d.Username, d.Listener, d.Upstream, d.Version = login.Username, login.Listener, login.Upstream, login.Version
	d.Subject, d.Fingerprint, d.Path, d.Node, d.Remote = login.Subject, login.Fingerprint, login.Path, login.Node, login.Remote
	d.client.Username = login.Username
	if login.Fingerprint != "" {
		d.client.Cert = &rules.Certificate{Subject: login.Subject, Fingerprint: login.Fingerprint}
	}
	if login.Path == gate.Relayed.String() && (d.State == api.StateConnected || !login.CleanStart || len(past.Open()) > 0) {
		d.Subscriptions = mapped(past.Subscriptions(), func(s *packet.Subscription) api.Filter {
			return api.Filter{Filter: string(s.Filter), QoS: uint8(s.QoS)}
		})
	}
}

func (d *dossier) addSession(session *api.SessionDetail, owner *rules.Client, shared bool) {
	d.known, d.Session = true, session
	if session.Device == "ended" {
		return // it only pays its debts to the broker
	}
	d.client, d.Identity, d.Path, d.Subscriptions = *owner, session.Identity, gate.Held.String(), session.Filters
	d.client.ID = session.Exact()
	if d.State = api.StateAway; session.Device == "connected" {
		d.State = api.StateConnected
	}
	if shared && session.Node != "" {
		d.Node = session.Node
	}
	if session.AwaySince.After(d.LastSeen) {
		d.LastSeen = session.AwaySince
	}
}

func (d *dossier) addConnection(live *gate.Live, ownNode string) {
	d.known, d.Here, d.client = true, true, live.Client
	d.Identity, d.State, d.Path = identityOf(live.Client.ID, &live.Client), api.StateConnected, live.Path.String()
	d.Node, d.Remote = ownNode, live.Remote
	if live.Since.After(d.LastSeen) {
		d.LastSeen = live.Since.UTC()
	}
}

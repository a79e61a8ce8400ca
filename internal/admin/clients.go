package admin

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func identityOf(clientID string, client *rules.Client) api.Identity {
	identity := api.Identity{
		Name: api.NameOf(clientID), Username: client.Username,
		Listener: client.Listener, Upstream: client.Upstream, Version: client.Version.String(),
	}
	if client.Cert != nil {
		identity.Subject, identity.Fingerprint = client.Cert.Subject, client.Cert.Fingerprint
	}
	return identity
}

func (s *Server) liveClients(keep func(*gate.Live) bool) []gate.Live {
	return slices.DeleteFunc(s.node.Gate.Clients(), func(l gate.Live) bool { return !keep(&l) })
}

func (s *Server) listClients(c *call) (page api.Page[api.Client], err error) {
	w, err := c.window()
	if err != nil {
		return page, err
	}
	matching := s.liveClients(func(l *gate.Live) bool { return w.match(l.Client.ID) })
	key := func(l *gate.Live) string { return fmt.Sprintf("%016x", l.Serial) }
	live := pageOf(matching, w, key)
	if n := fitting(live.Items, func(l *gate.Live) int { return len(l.Client.ID) + len(l.Client.Username) }); n < len(live.Items) {
		live.Items, live.Next = live.Items[:n], cursor(key(&live.Items[n-1]))
	}
	return api.Page[api.Client]{Next: live.Next, Items: mapped(live.Items, func(l *gate.Live) api.Client {
		return api.Client{Identity: identityOf(l.Client.ID, &l.Client), Serial: l.Serial, Remote: l.Remote, Path: l.Path.String(), Since: l.Since.UTC()}
	})}, nil
}

func (s *Server) kick(c *call) (done api.Done, err error) {
	clientID, serial := c.params.Get("client_id"), c.params.Get("serial")
	if (clientID == "") == (serial == "") {
		return done, badRequest("give either client_id or serial")
	}
	chosen := s.liveClients(func(l *gate.Live) bool {
		return clientID != "" && l.Client.ID == clientID || strconv.FormatUint(l.Serial, 10) == serial
	})
	if len(chosen) == 0 {
		return done, failure(http.StatusNotFound, "no such client is connected to this node")
	}
	for _, l := range chosen {
		c.log.Write(c.record("kick", l.Client.ID, fmt.Sprintf("The operator ended the connection from %s.", l.Remote)).WithCert(l.Client.Cert))
		l.Kick(packet.AdministrativeAction, "the operator ended the connection")
	}
	return api.Done{Count: len(chosen)}, nil
}

func (s *Server) listBans(c *call) (page api.Page[guard.Ban], err error) {
	w, err := c.window()
	if err != nil {
		return page, err
	}
	return pageOf(s.node.Gate.Bans.List(time.Now()), w, func(b *guard.Ban) string { return string(b.Network.Addr().AsSlice()) }), nil
}

func (s *Server) liftBan(c *call) (done api.Done, err error) {
	text := c.params.Get("address")
	addr, err := netip.ParseAddr(text)
	if network, notNetwork := netip.ParsePrefix(text); notNetwork == nil {
		addr = network.Addr()
	} else if err != nil {
		return done, badRequest("address must be an IP address, or a network as the list of bans gives it")
	}
	if !s.node.Gate.Bans.Lift(addr, time.Now()) {
		return done, failure(http.StatusNotFound, "%s is not banned on this node", addr)
	}
	c.audit("lift_ban", "", fmt.Sprintf("The operator lifted the ban on %s.", addr))
	return api.Done{Count: 1}, nil
}

package admin

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/mqttwall/mqttwall/internal/glob"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/internal/observe/trace"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/rules"
)

func (s *Server) trace(c *call) error {
	filter, err := c.traceFilter()
	if err != nil {
		return err
	}
	if filter.Payloads && c.readOnly {
		return s.refuseReadOnly(c.r, "see payloads")
	}
	filter.Subscribed = s.sharedFilters(c.ctx(), &filter)
	tap, stop, err := s.taps.Open(filter, !c.readOnly)
	if err != nil {
		return failure(http.StatusConflict, "%v", err)
	}
	defer stop()
	c.auditTrace(&filter)

	// nginx would otherwise gather the lines.
	c.w.Header().Set("X-Accel-Buffering", "no")
	out := bufio.NewWriter(c.stream("application/x-ndjson"))
	encoder := json.NewEncoder(logging.Escaping(out))
	granted := s.secrets.accessOf(c.r)
	// A trace ends when its reader leaves or its token is replaced, and neither needs an answer.
	_ = tap.Follow(c.ctx(), func(lines []*trace.Line) error {
		if granted == noAccess || s.secrets.accessOf(c.r) != granted {
			return os.ErrPermission
		}
		for _, line := range lines {
			if err := encoder.Encode(line); err != nil {
				return err
			}
		}
		if err := out.Flush(); err != nil {
			return err
		}
		return http.NewResponseController(c.w).Flush()
	})
	return nil
}

func (c *call) traceFilter() (f trace.Filter, err error) {
	clientID, topic, address := c.params.Get("client_id"), c.params.Get("topic"), c.params.Get("address")
	if clientID+topic+address == "" {
		return f, badRequest("give client_id, topic or address; client_id=* is every client")
	}
	if clientID != "" {
		f.ClientID = glob.Parse(clientID)
	}
	if topic != "" {
		if f.Topic = []byte(topic); !subscription.WellFormed(f.Topic) {
			return f, badRequest("topic must be a topic filter, in which + is a whole level and # the whole last one")
		}
	}
	if address != "" {
		if f.Network, err = parseNetwork(address); err != nil {
			return f, badRequest("address must be an IP address, or a network such as 10.0.0.0/8")
		}
	}
	if c.params.Has("payloads") {
		if f.Payloads, err = strconv.ParseBool(c.params.Get("payloads")); err != nil {
			return f, badRequest("payloads must be true or false")
		}
	}
	return f, nil
}

// parseNetwork takes an address too, with a port as the lists print it, or without.
func parseNetwork(text string) (netip.Prefix, error) {
	if remote, err := netip.ParseAddrPort(text); err == nil {
		text = remote.Addr().String()
	}
	if addr, err := netip.ParseAddr(text); err == nil {
		return addr.Unmap().Prefix(addr.Unmap().BitLen())
	}
	return netip.ParsePrefix(text)
}

// sharedFilters returns what the first few chosen clients have subscribed to on a shared link.
func (s *Server) sharedFilters(ctx context.Context, f *trace.Filter) (filters []string) {
	const most = 16
	var chosen []string
	for view := range s.node.Sessions.Local() {
		if view.Shared && f.Chooses(&rules.Client{ID: view.ClientID, Addr: view.Owner.Addr}) {
			if chosen = append(chosen, view.ClientID); len(chosen) == most {
				break
			}
		}
	}
	for _, clientID := range chosen {
		_, subscriptions, _ := s.node.Sessions.Inspect(ctx, clientID) // a session may have ended since
		for _, each := range subscriptions {
			filters = append(filters, each.Filter)
		}
	}
	return filters
}

// auditTrace names the client if there is just one, so that the trace shows in its history.
func (c *call) auditTrace(f *trace.Filter) {
	var conditions []string
	for _, name := range [...]string{"client_id", "topic", "address"} {
		if value := c.params.Get(name); value != "" {
			conditions = append(conditions, fmt.Sprintf("%s %q", name, logging.Clip(value, 64)))
		}
	}
	clientID := ""
	if len(f.ClientID) == 1 {
		clientID = f.ClientID[0]
	}
	content := map[bool]string{false: "without", true: "with"}[f.Payloads]
	c.audit("trace", clientID, fmt.Sprintf("The operator started a trace %s payloads, of %s.", content, strings.Join(conditions, " and ")))
}

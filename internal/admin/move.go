package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/errgroup"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/hold"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/upstream"
)

func (s *Server) move(c *call) (result api.Move, err error) {
	to, err := c.required("to")
	if err != nil {
		return result, err
	}
	if s.node.Router.Named(to) == nil {
		names := mapped(s.node.Router.All(), func(u **upstream.Upstream) string { return strconv.Quote((*u).Name()) })
		return result, badRequest("the node has no upstream %q, only %s; add it to the config and reload", to, english.WordSeries(names, "and"))
	}
	views, next, err := s.chooseSessions(c)
	if err != nil {
		return result, err
	}
	moved := make([]bool, len(views))
	var group errgroup.Group
	group.SetLimit(maxChanging)
	result.Next, result.Damaged = next, []api.Name{}
	result.UnknownFrom = c.params.Has("from") && s.node.Router.Named(c.params.Get("from")) == nil
	for i := range views {
		switch view := &views[i]; {
		case view.Damaged:
			result.Damaged = append(result.Damaged, api.NameOf(view.ClientID))
		case view.Owner.Upstream == to:
			result.AlreadyThere++
		default:
			group.Go(func() (err error) {
				moved[i], err = s.moveOne(c, view, to)
				return err
			})
		}
	}
	err = group.Wait()
	for i := range views {
		if moved[i] {
			result.Moved++
			if s.routesElsewhere(&views[i], to) {
				result.RoutedElsewhere++
			}
		}
	}
	return result, err
}

// moveOne takes a session that has ended meanwhile for no failure.
func (s *Server) moveOne(c *call, view *hold.View, to string) (moved bool, err error) {
	detail := fmt.Sprintf("The operator moved the session from the upstream %q to %q.", view.Owner.Upstream, to)
	err = c.changeSession("move", view.ClientID, detail, func(ctx context.Context, id string) error {
		return s.node.Sessions.Move(ctx, id, to)
	})
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// routesElsewhere is false where it cannot be known, as a session does not keep its client's SNI.
func (s *Server) routesElsewhere(view *hold.View, to string) bool {
	if slices.ContainsFunc(s.node.Config().Routes, func(r config.Route) bool { return len(r.ServerNames) > 0 }) {
		return false
	}
	routed := s.node.Router.Route(upstream.Request{Listener: view.Owner.Listener, ClientID: view.ClientID, Username: view.Owner.Username})
	return routed != nil && routed.Name() != to
}

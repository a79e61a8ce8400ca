package admin

import (
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/hold"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/store"
)

func (s *Server) release(c *call) (result api.Release, err error) {
	views, next, err := s.chooseSessions(c)
	if err != nil {
		return result, err
	}
	result.Items, result.Next, result.Matched = []api.Session{}, next, len(views)
	views, result.Shared = s.withoutShared(views)
	if c.params.Has("client_id") && len(result.Shared) > 0 {
		return result, fmt.Errorf("the session cannot be released: %w", session.ErrSharedLink)
	}
	remaining := make([]*hold.View, len(views))
	var group errgroup.Group
	group.SetLimit(maxChanging)
	for i := range views {
		group.Go(func() (err error) {
			if remaining[i] = &views[i]; !views[i].Damaged {
				remaining[i], err = s.releaseOne(c, views[i].ClientID)
			}
			return err
		})
	}
	err = group.Wait()
	for i, view := range remaining {
		if views[i].Wanted {
			result.HeldAgain++
		}
		if view != nil {
			result.Items = append(result.Items, sessionOf(view))
		}
	}
	return result, err
}

// withoutShared counts by upstream the sessions that it takes out. They would refuse a release
// themselves, but only after a claim, which in a cluster disconnects their devices for nothing.
func (s *Server) withoutShared(views []hold.View) (rest []hold.View, shared map[string]int) {
	shared = map[string]int{}
	for _, view := range views {
		if up := s.node.Router.Named(view.Owner.Upstream); up != nil && len(up.SharedTopics()) > 0 {
			shared[up.Name()]++
		} else {
			rest = append(rest, view)
		}
	}
	return rest, shared
}

// releaseOne returns nil if the session is gone.
func (s *Server) releaseOne(c *call, clientID string) (*hold.View, error) {
	var view hold.View
	err := c.changeSession("release", clientID, "The operator had the session drain and go back to the broker.", s.node.Sessions.Release)
	if err == nil {
		view, _, err = s.node.Sessions.Inspect(c.ctx(), clientID)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return &view, err
}

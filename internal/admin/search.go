package admin

import (
	"context"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/glob"
	"github.com/mqttwall/mqttwall/internal/hold"
	"github.com/mqttwall/mqttwall/internal/observe/timeline"
)

const (
	defaultFound = 50
	// maxFound is small because each client that is found is looked up in the history and the store.
	maxFound = 200
)

// shortlist keeps the first client ids that match, and one more to show that there are others.
// One that is the query itself comes first, as a part of many longer ones could not be found otherwise.
type shortlist struct {
	query  string
	search glob.Search
	limit  int
	ids    []string
}

func (l *shortlist) compare(a, b string) int {
	switch isA, isB := strings.EqualFold(a, l.query), strings.EqualFold(b, l.query); {
	case isA && !isB:
		return -1
	case isB && !isA:
		return 1
	}
	return strings.Compare(timeline.Key(a), timeline.Key(b))
}

func (l *shortlist) offer(clientID string) {
	place, listed := slices.BinarySearchFunc(l.ids, clientID, l.compare)
	if !listed && place <= l.limit && clientID != "" && l.search.Matches(clientID) {
		l.ids = slices.Insert(l.ids, place, clientID)
		l.ids = l.ids[:min(len(l.ids), l.limit+1)]
	}
}

func (s *Server) searchClients(c *call) (result api.Search, err error) {
	limit, err := c.limit(defaultFound, maxFound)
	if err != nil {
		return result, err
	}
	query := c.params.Get("q")
	list := shortlist{query: strings.TrimSpace(query), search: glob.Loose(query), limit: limit}
	sources, err := s.clientSources(c.ctx())
	if err != nil {
		return result, err
	}
	// The history comes last, since it has only the start of a very long id.
	for clientID := range sources.live {
		list.offer(clientID)
	}
	for _, block := range s.node.Gate.Blocks.List() {
		if block.Kind == guard.BlockClientID {
			list.offer(block.Value)
		}
	}
	if result.More, err = s.offerSessions(c.ctx(), &list); err == nil && sources.history != nil {
		err = sources.history.ClientIDs(c.ctx(), list.offer)
	}
	if err != nil {
		return result, err
	}
	result.Items, result.More = []api.Found{}, result.More || len(list.ids) > limit
	for _, clientID := range list.ids[:min(len(list.ids), limit)] {
		detail, known, err := sources.lookUp(c.ctx(), clientID)
		if err != nil {
			return result, err
		}
		if known {
			result.Items = append(result.Items, detail.Found)
		}
	}
	return result, nil
}

// offerSessions reports whether a cluster has more sessions than it has looked at.
func (s *Server) offerSessions(ctx context.Context, list *shortlist) (more bool, err error) {
	for view := range s.node.Sessions.Local() {
		list.offer(view.ClientID)
	}
	if !s.node.Config().Store.Shared() {
		return false, nil
	}
	offer := func(clientID string) bool { list.offer(clientID); return false }
	_, next, err := s.findSessions(ctx, window{limit: 1, match: offer}, func(none []hold.View) []hold.View { return none })
	return next != "", err
}

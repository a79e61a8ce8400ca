package admin

import (
	"encoding/base64"
	"slices"
	"strconv"
	"strings"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/glob"
)

const (
	defaultLimit = 100
	// maxScan is how many stored rows one request looks at to fill a filtered page.
	maxScan = 20_000
	// maxPageText ends a page early, since a client may choose 64 KiB for each name and topic.
	maxPageText = 1 << 20
)

// window is the part of a list that a request asks for.
type window struct {
	after string // the key of the last item seen
	limit int
	match func(clientID string) bool
}

func (c *call) window() (w window, err error) {
	w.match = func(string) bool { return true }
	if c.params.Has("match") {
		w.match = glob.Parse(c.params.Get("match")).Matches
	}
	if w.limit, err = c.limit(defaultLimit, api.MaxLimit); err != nil {
		return w, err
	}
	after, err := base64.RawURLEncoding.DecodeString(c.params.Get("after"))
	if err != nil {
		return w, errBadCursor
	}
	w.after = string(after)
	return w, nil
}

func (c *call) limit(usual, most int) (int, error) {
	if !c.params.Has("limit") {
		return usual, nil
	}
	limit, err := strconv.Atoi(c.params.Get("limit"))
	if err != nil || limit < 1 || limit > most {
		return 0, badRequest("limit must be a number from 1 to %d", most)
	}
	return limit, nil
}

var errBadCursor = badRequest(`after must be the "next" of an earlier page`)

// cursor wraps a key, which may hold bytes that JSON cannot.
func cursor(key string) string { return base64.RawURLEncoding.EncodeToString([]byte(key)) }

// pageOf cuts a page from a list in memory. Paging by key, it skips nothing when items come and go.
func pageOf[T any](items []T, w window, key func(*T) string) api.Page[T] {
	type keyed struct {
		key  string
		item *T
	}
	var rest []keyed
	for i := range items {
		if k := key(&items[i]); k > w.after {
			rest = append(rest, keyed{k, &items[i]})
		}
	}
	slices.SortFunc(rest, func(a, b keyed) int { return strings.Compare(a.key, b.key) })
	page := api.Page[T]{Items: []T{}}
	if len(rest) > w.limit {
		rest = rest[:w.limit]
		page.Next = cursor(rest[w.limit-1].key)
	}
	for _, k := range rest {
		page.Items = append(page.Items, *k.item)
	}
	return page
}

// fitting returns how many items it takes to reach maxPageText, or else how many there are.
func fitting[T any](items []T, text func(*T) int) int {
	total := 0
	for i := range items {
		if total += text(&items[i]); total >= maxPageText {
			return i + 1
		}
	}
	return len(items)
}

// mapped converts a list, into one that JSON never spells as null.
func mapped[From, To any](items []From, convert func(*From) To) []To {
	converted := make([]To, len(items))
	for i := range items {
		converted[i] = convert(&items[i])
	}
	return converted
}

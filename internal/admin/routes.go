package admin

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/observe/metrics"
)

// endpoint is one operation of the API. Whatever names a client is a parameter,
// since a path could not hold every client id.
type endpoint struct {
	method, path string
	params       string // separated by spaces
	serve        func(*call) error
}

func (s *Server) endpoints() []endpoint {
	const get, post, paged = http.MethodGet, http.MethodPost, " after limit"
	return []endpoint{
		{get, "status", "", answer(s.status)},
		{get, "violations", "q limit", answer(s.searchViolations)},
		{post, "reload", "", answer(s.reload)},
		{get, "backup", "", s.backup},
		{get, "access", "", answer(func(c *call) (api.Access, error) { return api.Access{ReadOnly: c.readOnly}, nil })},
		{get, "trace", "client_id topic address payloads", s.trace},
		{get, "clients", "match" + paged, answer(s.listClients)},
		{get, "clients/search", "q limit", answer(s.searchClients)},
		{get, "clients/inspect", "client_id", answer(s.inspectClient)},
		{get, "clients/history", "client_id", answer(s.clientHistory)},
		{post, "clients/kick", "client_id serial", answer(s.kick)},
		{get, "sessions", "match upstream" + paged, answer(s.listSessions)},
		{get, "sessions/inspect", "client_id", answer(s.inspect)},
		{get, "sessions/export", "client_id", s.exportSession},
		{post, "sessions/reassign", "client_id username certificate_subject", answer(s.reassign)},
		{post, "sessions/move", "client_id match from to" + paged, answer(s.move)},
		{post, "sessions/release", "client_id match" + paged, answer(s.release)},
		{post, "sessions/purge", "client_id", answer(s.purge)},
		{get, "dead-letters", "match" + paged, answer(s.listLetters)},
		{get, "dead-letters/export", "match", s.exportLetters},
		{post, "dead-letters/retry", "id", answer(s.retryLetters)},
		{post, "dead-letters/delete", "id", answer(s.deleteLetters)},
		{get, "blocks", paged, answer(s.listBlocks)},
		{post, "blocks/add", "kind value note", answer(s.addBlock)},
		{post, "blocks/lift", "kind value", answer(s.liftBlock)},
		{get, "bans", paged, answer(s.listBans)},
		{post, "bans/lift", "address", answer(s.liftBan)},
		{get, "learned", "", s.exportLearned},
		{post, "learned/reset", "", answer(s.resetLearned)},
	}
}

// readable lists the paths for which the read-only token is good. A new one is closed to it until it is listed.
var readable = []string{
	"access", "status", "trace", "violations", "clients", "clients/search", "clients/inspect", "clients/history",
	"sessions", "sessions/inspect", "dead-letters", "blocks", "bans",
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics.Handler(s.events, s.node.Sources))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", s.readyz)
	routePage(mux)
	mux.Handle("/api/", s.requireToken(s.apiRoutes()))
	return mux
}

func (s *Server) apiRoutes() func(http.ResponseWriter, *http.Request, access) {
	byPath := map[string]endpoint{}
	for _, e := range s.endpoints() {
		byPath[api.Prefix+e.path] = e
	}
	return func(w http.ResponseWriter, r *http.Request, granted access) {
		switch e, known := byPath[r.URL.Path]; {
		case !known:
			writeError(w, failure(http.StatusNotFound, "the API has no such path"))
		case r.Method != e.method:
			w.Header().Set("Allow", e.method)
			writeError(w, failure(http.StatusMethodNotAllowed, "this path takes %s", e.method))
		case granted == readAccess && !slices.Contains(readable, e.path):
			writeError(w, s.refuseReadOnly(r, "use "+e.path))
		default:
			s.dispatch(&call{w: w, r: r, log: s.node.Audit, readOnly: granted == readAccess}, strings.Fields(e.params), e.serve)
		}
	}
}

// readyz gives its reason only with the token, as that may name files and hosts.
func (s *Server) readyz(w http.ResponseWriter, r *http.Request) {
	switch err := s.node.Ready(); {
	case err == nil:
		fmt.Fprintln(w, "ok")
	case s.secrets.accessOf(r) != noAccess:
		http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
	default:
		http.Error(w, "not ready; mqttwall status says why", http.StatusServiceUnavailable)
	}
}

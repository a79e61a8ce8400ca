package admin

import (
	"net/http"

	"github.com/mqttwall/mqttwall/internal/admin/api"
)

func (s *Server) clientHistory(c *call) (history api.History, err error) {
	clientID, err := c.required("client_id")
	if err != nil {
		return history, err
	}
	if s.node.History == nil {
		return history, failure(http.StatusConflict, "this node keeps no history, since max_bytes of [history] is 0")
	}
	reader, err := s.node.History.Reader(c.ctx())
	if err != nil {
		return history, err
	}
	events, err := reader.Timeline(c.ctx(), clientID)
	return api.History{Name: api.NameOf(clientID), Events: events}, err
}

package admin

import (
	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/glob"
)

func (s *Server) searchViolations(c *call) (found api.Violations, _ error) {
	w, err := c.window()
	if err != nil {
		return found, err
	}
	found.Items, found.More = s.history.Violations(glob.Loose(c.params.Get("q")), w.limit)
	return found, nil
}

package admin

import "github.com/mqttwall/mqttwall/internal/admin/api"

func (s *Server) exportLearned(c *call) error {
	c.audit("export_learned", "", "The operator read the summary of the learned traffic.")
	return s.node.Gate.Learner.Write(c.stream("application/x-ndjson"))
}

func (s *Server) resetLearned(c *call) (api.Done, error) {
	err := s.node.Gate.ResetLearning()
	if err == nil {
		c.audit("reset_learned", "", "The operator had the node forget the learned traffic.")
	}
	return api.Done{Count: 1}, err
}

package proxy

import (
	"path/filepath"
	"time"

	"github.com/mqttwall/mqttwall/internal/config"
)

const (
	learnedFile = "learned.jsonl"
	// learnedSaveInterval is how much learning a crash can take back.
	learnedSaveInterval = time.Minute
)

// keepLearned comes after openStore, which keeps a second process out of the data folder.
func (s *Server) keepLearned(cfg *config.Config) {
	s.onClose(s.gate.Learner.KeepIn(filepath.Join(string(cfg.DataDir), learnedFile), learnedSaveInterval, s.log))
}

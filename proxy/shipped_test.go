package proxy

import (
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func TestShippedConfigsGiveWillsAGrace(t *testing.T) {
	for _, path := range []string{"../config.example.toml", "../packaging/mqttwall.toml"} {
		cfg, err := LoadConfig(path)
		testbed.Must(t, err)
		if holdSettings(cfg.settings).Session.WillGrace == 0 {
			t.Errorf("with %s, an upgrade marks the fleet offline", path)
		}
	}
}

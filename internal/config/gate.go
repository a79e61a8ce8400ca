package config

import (
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/gate/learn"
	"github.com/mqttwall/mqttwall/validate"
)

// GateSettings returns what connections are judged by.
func (c *Config) GateSettings() gate.Settings {
	return gate.Settings{
		Validation: validate.Config{
			Observe:          c.Validation.Observe(),
			MaxPacketSize:    c.Limits.MaxPacketSize.Int(),
			MaxConnectSize:   c.Limits.MaxConnectSize.Int(),
			MaxSubscribeSize: c.Limits.MaxSubscribeSize.Int(),
		},
		Policy:               c.Policy.Compiled(),
		Addresses:            c.Policy.AddressLimits(),
		Bans:                 c.BanSettings(),
		Learning:             c.learning(),
		CloseOnDeniedPublish: c.Policy.ClosesOnDeniedPublish(),
		CloseOverRate:        c.Policy.ClosesOverRate(),
		AuditConnections:     c.Audit.Connections,
	}
}

func (c *Config) learning() learn.Settings {
	s := learn.Settings{On: c.Policy.Learn, Node: c.NodeName()}
	for i := range c.Listeners {
		if l := &c.Listeners[i]; l.TLS != nil && l.TLS.ClientIDMustMatch {
			s.ListenersThatTieIDs = append(s.ListenersThatTieIDs, l.Name)
		}
	}
	return s
}

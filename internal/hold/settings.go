package hold

import (
	"cmp"

	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
)

// holdFor returns a client's quotas and hold mode: those of the rules, or else those under [sessions].
func (m *Manager) holdFor(client rules.Client) rules.Hold {
	cfg := m.config.Load()
	ruled, base := cfg.Policy.Compiled().For(client).Hold(), &cfg.Sessions
	return rules.Hold{
		Mode:        cmp.Or(ruled.Mode, rules.HoldMode(base.Hold)),
		MaxMessages: cmp.Or(ruled.MaxMessages, base.MaxMessages),
		MaxBytes:    cmp.Or(ruled.MaxBytes, int64(base.MaxBytes)),
		MaxAge:      cmp.Or(ruled.MaxAge, base.MaxAge.Std()),
		Expiry:      cmp.Or(ruled.Expiry, base.Expiry.Std()),
	}
}

func (m *Manager) settingsFor(client rules.Client) session.Settings {
	cfg, hold := m.config.Load(), m.holdFor(client)
	base := &cfg.Sessions
	settings := session.Settings{
		MaxMessages:      hold.MaxMessages,
		MaxBytes:         hold.MaxBytes,
		MaxAge:           hold.MaxAge,
		Expiry:           hold.Expiry,
		LetGo:            hold.Mode == rules.HoldNone,
		DropNewest:       base.Overflow == "newest",
		ReplaceOwner:     base.OtherIdentity == "replace",
		MaxInflight:      base.MaxInflight,
		ResendAfter:      base.ResendAfter.Std(),
		OfflineResume:    base.OfflineResume.Std(),
		WillGrace:        base.WillGrace.Std(),
		SubscribeWait:    base.SubscribeWait.Std(),
		MaxSubscriptions: base.MaxSubscriptions,
		MaxDeadLetters:   base.MaxDeadLetters,
		MaxPacketSize:    cfg.Limits.MaxPacketSize.Int(),
		Broker:           upstream.DefaultLimits(),
	}
	if up := m.upstreamNamed(client.Upstream); up != nil {
		settings.Broker = up.Limits()
	}
	return settings
}

// upstreamNamed returns a session's upstream, or nil if the configuration has
// lost it. The only upstream there is may have been renamed, so it serves all.
func (m *Manager) upstreamNamed(name string) *upstream.Upstream {
	if up := m.opts.Router.Named(name); up != nil {
		return up
	}
	if all := m.opts.Router.All(); len(all) == 1 {
		return all[0]
	}
	return nil
}

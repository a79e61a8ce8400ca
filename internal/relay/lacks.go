package relay

import (
	"strings"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const lacksRule = "upstream.lacks"

// unavailable returns the features that a relayed client must not be granted. The relay supplies none.
func unavailable(limits *upstream.Limits) upstream.Features {
	return limits.Lacks &^ limits.GrantAnyway
}

// refuseIfLacking returns the failure code for a filter that the broker would grant and then not honour.
func (r *Relay) refuseIfLacking(filter packet.Subscription, identified bool, limits *upstream.Limits) packet.Code {
	missing := upstream.FeaturesOfFilter(filter, identified) & unavailable(limits)
	if missing == 0 {
		return packet.Success
	}
	remedy := `This client is relayed. To have mqttwall supply that, set hold = "all" for it.`
	if missing&upstream.BeyondOwnLink != 0 {
		remedy = "To let such a filter through all the same, see grant_anyway."
	}
	r.peer.Record(audit.Record{
		Event: audit.Denied, Rule: lacksRule, Action: gate.ActionDeny, From: audit.FromClient,
		Packet: packet.SUBSCRIBE.String(), Topic: string(filter.Filter),
		Detail: "The broker lacks " + strings.Join(missing.Names(), " and ") + ". " + remedy,
	})
	return missing.SubackCode()
}

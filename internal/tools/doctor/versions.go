package doctor

import (
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

var allVersions = []packet.Version{packet.V31, packet.V311, packet.V5}

func checkVersions(v *visit) Finding {
	var spoken upstream.Versions
	var failures []string
	illegalQoS := false
	speaks := func(l level) bool {
		a := v.attempt(v.ctx, l)
		if a.err != nil && !a.versionRefused() {
			a = v.attempt(v.ctx, l) // A busy moment must not cost the broker a version.
		}
		if !a.reached || l == (level{version: v.Version}) {
			must(a.err) // This level has worked, or was not even tried.
		}
		if a.err != nil {
			failures = append(failures, a.failure())
		}
		qos, _ := a.connack.Properties.Uint(packet.MaximumQoS)
		illegalQoS = illegalQoS || qos > 1
		return a.err == nil
	}
	for _, version := range allVersions {
		if speaks(level{version: version}) {
			spoken |= upstream.VersionOf(version)
		}
	}
	if !slices.ContainsFunc(bridgeLevels(spoken), func(l level) bool { return !speaks(l) }) {
		spoken |= upstream.BridgeLevel
	}
	v.guest() // A broker that now hangs up on everyone has said nothing of its versions.
	v.limits.Versions = spoken

	finding := found(OK, "speaks %s", strings.Join(spoken.Names(), ", "))
	if spoken != upstream.AllVersions {
		finding = found(Note, "%s; %s; set %s", finding.Observed, strings.Join(failures, "; "), listSetting("versions", spoken.Names()))
	}
	if illegalQoS {
		finding.Status, finding.Spec = Fault, []string{"5.0 section 3.2.2.3.4"}
		finding.Observed += "; its CONNACK has the illegal Maximum QoS 2"
	}
	return finding
}

// bridgeLevels returns those that must all work. A 5.0 bridge has options for what the level
// asks, so that version counts only if it is the only one.
func bridgeLevels(spoken upstream.Versions) (levels []level) {
	for _, version := range []packet.Version{packet.V311, packet.V31} {
		if spoken.Has(upstream.VersionOf(version)) {
			levels = append(levels, level{version, true})
		}
	}
	if levels == nil {
		return []level{{packet.V5, true}}
	}
	return levels
}

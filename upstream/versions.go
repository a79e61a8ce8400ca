package upstream

import (
	"slices"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// Versions is a set of MQTT versions.
type Versions uint8

// The members of a set of versions.
const (
	MQTT31 Versions = 1 << iota
	MQTT311
	MQTT5
	// BridgeLevel is the protocol level with its top bit set. A bridge asks with it for what 5.0
	// calls No Local and Retain As Published.
	BridgeLevel

	AllVersions = MQTT31 | MQTT311 | MQTT5 | BridgeLevel
)

var versionNames = []string{"3.1", "3.1.1", "5.0", "bridge"}

// VersionOf returns the set that has only v, or the empty one for a level that MQTT does not have.
func VersionOf(v packet.Version) Versions { return VersionsNamed(v.String()) }

// VersionsNamed undoes [Versions.Names]. It passes over names that it does not know.
func VersionsNamed(names ...string) Versions { return setNamed[Versions](versionNames, names) }

// Names returns the members as the config writes them.
func (v Versions) Names() []string { return namesIn(v, versionNames) }

// Has reports whether all of others are in the set.
func (v Versions) Has(others Versions) bool { return v&others == others }

// Speaks reports whether the broker understands a CONNECT at this protocol level.
func (l *Limits) Speaks(v packet.Version, bridge bool) bool {
	return l.Versions == 0 || l.Versions.Has(VersionOf(v)) && (!bridge || l.Versions.Has(BridgeLevel))
}

// Nearest returns the version in which the broker can best serve a client of version v.
func (l *Limits) Nearest(v packet.Version) packet.Version {
	for _, candidate := range [...]packet.Version{v, packet.V311, packet.V5, packet.V31} {
		if l.Speaks(candidate, false) {
			return candidate
		}
	}
	return v
}

func setNamed[Set ~uint8](all, names []string) (set Set) {
	for _, name := range names {
		if bit := slices.Index(all, name); bit >= 0 {
			set |= 1 << bit
		}
	}
	return set
}

func namesIn[Set ~uint8](set Set, all []string) (names []string) {
	for bit, name := range all {
		if set&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

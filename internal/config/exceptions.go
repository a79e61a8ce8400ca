package config

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/rules"
)

// Exception lets a group of devices, or an upstream, break named checks.
type Exception struct {
	// Name stands for the exception in messages. The default is its place, such as `exception[2]`.
	Name string `toml:"name"`
	// Checks lists the names of the checks.
	Checks []string `toml:"checks" required:"true"`
	// Action is what happens instead of closing the connection: `log` forwards the frame as it
	// is, and `repair` mends it.
	Action string `toml:"action" required:"true" oneof:"log,repair"`
	// From says whose frames are meant. The default is `broker` if `upstreams` is the only
	// key that selects, and otherwise `client`.
	From string `toml:"from" oneof:"client,broker"`
	// Until ends the exception: at this time, or as this day begins in UTC.
	Until time.Time `toml:"until"`

	Group
}

func (e *Exception) check(p problems) {
	e.checkNames(p)
	if !e.Until.IsZero() && !time.Now().Before(e.Until) {
		p.warnf("until", "the exception has ended")
	}
}

func (e *Exception) build(p problems) rules.Exception {
	e.Name, e.From = cmp.Or(e.Name, p.path), cmp.Or(e.From, defaultSender(p))
	return rules.Exception{
		Name: e.Name, Checks: e.Checks, Clients: e.Group.build(),
		FromBroker: e.From == "broker", Repair: e.Action == "repair", Until: e.Until,
	}
}

func defaultSender(p problems) string {
	selecting := slices.DeleteFunc(keysOf(reflect.TypeFor[Group]()), func(key string) bool { return !p.isSet(key) })
	if slices.Equal(selecting, []string{"upstreams"}) {
		return "broker"
	}
	return "client"
}

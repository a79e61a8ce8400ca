package config

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/config/tomlbind"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate"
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
	for _, name := range e.Checks {
		e.checkSoftens(p, name)
	}
	if !e.Until.IsZero() && !time.Now().Before(e.Until) {
		p.Warnf("until", "the exception has ended")
	}
}

func (e *Exception) checkSoftens(p problems, name string) {
	sender := e.sender(p)
	switch check, ok := validate.Lookup(name); {
	case !ok:
		p.Errorf("checks", "there is no check %q%s", name, tomlbind.DidYouMean(name, convertList(validate.Checks(), (*validate.Check).Name)))
	case check.Fixed():
		p.Errorf("checks", "%s allows no exception, as the connection cannot go on after it", name)
	case check.Default(sender) == 0:
		p.Errorf("checks", "%s never applies to what the %s sends; set from = %q", name, sender, sender.Reverse())
	case e.Action == "repair" && !check.Repairable():
		p.Errorf("checks", `%s has no repair; use action = "log"`, name)
	}
}

func (e *Exception) build(p problems) rules.Exception {
	return rules.Exception{
		Name: cmp.Or(e.Name, p.Path), Checks: e.Checks, Clients: e.Group.build(),
		FromBroker: e.sender(p) == validate.FromBroker, Repair: e.Action == "repair", Until: e.Until,
	}
}

func (e *Exception) sender(p problems) validate.Direction {
	selecting := slices.DeleteFunc(tomlbind.KeysOf(reflect.TypeFor[Group]()), func(key string) bool { return !p.IsSet(key) })
	if e.From == "broker" || (e.From == "" && slices.Equal(selecting, []string{"upstreams"})) {
		return validate.FromBroker
	}
	return validate.FromClient
}

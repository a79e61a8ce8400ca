package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// chooseVersion makes sure of what every check needs: a version in which messages get through.
// That is the one asked for, if the broker speaks it.
func (e *examination) chooseVersion(ctx context.Context) error {
	others := slices.DeleteFunc([]packet.Version{packet.V311, packet.V5, packet.V31}, func(v packet.Version) bool { return v == e.Version })
	var failures []attempt
	for _, version := range append([]packet.Version{e.Version}, others...) {
		a := e.attempt(ctx, level{version: version})
		if a.err == nil {
			e.Version = version
			return nil
		}
		e.limits.Versions &^= upstream.VersionOf(version)
		// To try a refused login again could get the address banned.
		if !a.reached || a.loginRefused() {
			return e.cannotExamine(a, "")
		}
		failures = append(failures, a)
	}
	if i := slices.IndexFunc(failures, func(a attempt) bool { return a.accepted }); i >= 0 {
		return e.cannotExamine(failures[i], "")
	}
	return e.cannotExamine(failures[0], "; no other version gets in either")
}

func (e *examination) cannotExamine(a attempt, remark string) error {
	return fmt.Errorf("cannot examine %s over MQTT %s: %s%s", e.URL, a.version, logging.Printable(a.err.Error()), remark)
}

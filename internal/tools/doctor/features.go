package doctor

import (
	"errors"
	"strings"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// feature makes the check of a 5.0 feature, named after its entry in the setting lacks. A fault
// puts it there. A broker that says no, in its CONNACK or with a reason code, needs no entry.
func feature(f upstream.Features, title string, try func(*visit) Finding, broken ...string) check {
	run := func(v *visit) Finding {
		finding := try(v)
		if finding.Status != Fault {
			return finding
		}
		v.limits.Lacks |= f
		if v.Version == packet.V5 {
			finding.Spec = broken
		} else {
			finding.Status = Note // No earlier version promises it.
		}
		return finding
	}
	return check{
		name: strings.ReplaceAll(f.Names()[0], "_", "-"), title: title, run: run, alone: true, prefers: packet.V5,
		needs5: f != upstream.SharedSubscriptions, // Clients of every version use $share.
	}
}

// rebuff words the broker's answer to a packet that asked for a feature. It is nil for a yes.
func (v *visit) rebuff(request string, err error) *Finding {
	if refusal, refused := errors.AsType[*probe.RefusedError](err); refused {
		return failed(Note, request+" is "+refusal.Error())
	}
	if errors.Is(err, probe.ErrClosed) {
		v.hangUp()
		v.guest() // A broker that now hangs up on everyone has said nothing of the feature.
		return failed(Fault, "hangs up on "+request)
	}
	must(err)
	return nil
}

package upstream_test

import (
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestNearestKeepsAClientsVersionAndOtherwisePrefers311(t *testing.T) {
	t.Parallel()
	const v31, v311, v5 = packet.V31, packet.V311, packet.V5
	for spoken, want := range map[upstream.Versions][3]packet.Version{
		0:                                  {v31, v311, v5},
		upstream.MQTT31:                    {v31, v31, v31},
		upstream.MQTT5:                     {v5, v5, v5},
		upstream.MQTT31 | upstream.MQTT311: {v31, v311, v311},
		upstream.MQTT311 | upstream.MQTT5:  {v311, v311, v5},
		upstream.MQTT31 | upstream.MQTT5:   {v31, v5, v5},
	} {
		limits := upstream.Limits{Versions: spoken}
		if got := [3]packet.Version{limits.Nearest(v31), limits.Nearest(v311), limits.Nearest(v5)}; got != want {
			t.Errorf("a broker with %v gets %v, want %v", spoken.Names(), got, want)
		}
	}
}

func TestABrokerUnderstandsALevelEvenIfItRefusesTheLogin(t *testing.T) {
	t.Parallel()
	broker := testbed.StartLenient(t, lenient.Options{
		Users: map[string]string{"a": "b"}, Faults: lenient.Faults{No31: true, No5: true, NoBridges: true},
	})
	u := newUpstream(t, upstream.Config{URLs: urls("mqtt", broker.Addr())})
	for _, v := range []packet.Version{packet.V31, packet.V311, packet.V5} {
		for _, bridge := range []bool{false, true} {
			if got := u.Understands(t.Context(), u.Addresses()[0], v, bridge); got != (v == packet.V311 && !bridge) {
				t.Errorf("%s, as a bridge %t: understood is %t", v, bridge, got)
			}
		}
	}
}

func TestTheMQTTProbeSpeaksAVersionOfTheBroker(t *testing.T) {
	t.Parallel()
	broker := testbed.StartLenient(t, lenient.Options{Faults: lenient.Faults{No31: true, HangUpOn311: true}})
	limits := upstream.DefaultLimits()
	limits.Versions = upstream.MQTT5
	u := newUpstream(t, upstream.Config{URLs: urls("mqtt", broker.Addr()), HealthCheck: upstream.CheckMQTT, Limits: limits})
	testbed.Eventually(t, "a probe", func() bool { return !u.Health()[0].Checked.IsZero() })
	testbed.Must(t, u.Health()[0].Err)
}

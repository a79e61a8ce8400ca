package config_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/upstream"
)

// These tests only read configs; nothing in them is bound or dialled.
const (
	aListener    = "[[listener]]\nurl = \"mqtt://127.0.0.1:1884\"\n"
	aTLSListener = "[[listener]]\nurl = \"mqtts://:8883\"\n[listener.tls]\n"
	anUpstream   = "\n[[upstream]]\nurl = \"mqtt://127.0.0.1:1883\"\n"
	aDomain      = "domains = [\"mqtt.example.com\"]\n"
	anAccount    = "\n[acme]\nemail = \"ops@example.com\"\n"
	aDNSServer   = "[acme.dns]\nserver = \"ns.example.com\"\ntsig_name = \"key\"\ntsig_secret = \"c2VjcmV0\"\n"
)

func parseEdge(t *testing.T, text string) (*config.Config, error) {
	t.Helper()
	if !strings.Contains(text, "[[upstream]]") {
		text += anUpstream
	}
	return config.Parse([]byte(text), t.TempDir())
}

func TestEdgeMistakesAreExplained(t *testing.T) {
	ca := testca.New(t, "root")
	cert, other := ca.Server(pki.ECDSA), ca.Server(pki.ECDSA)
	files, automatic := aTLSListener+cert.TOML(), aTLSListener+aDomain
	secure := aListener + "[[upstream]]\nurl = \"mqtts://broker.test\"\n[upstream.tls]\n"
	for _, tc := range [][2]string{
		{aListener + aListener, "listener[2].url: listener[1] already has the address"},
		{aListener + `paths = ["/mqtt"]`, "paths: is for ws and wss only"},
		{"[[listener]]\nurl = \"ws://:80\"\norigins = [\"example.com\"]", "is not an origin"},
		{"[[listener]]\nurl = \"mqtts://:8883\"", "needs a [listener.tls] table"},
		{aListener + "[listener.tls]\nlocal_ca = true", "write the URL with mqtts://"},
		{aTLSListener + `cert_file = "a.pem"`, "cert_file: needs key_file"},
		{strings.Replace(files, fmt.Sprintf("%q", cert.KeyFile), fmt.Sprintf("%q", other.KeyFile), 1), "private key does not match"},
		{files + "local_ca = true", "cannot be combined"},
		{files + `cipher_suites = ["TLS_ECDHE_RSA_WITH_AES128_GCM_SHA256"]`, `did you mean "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"`},
		{files + `client_auth = "required"`, "client_auth: needs client_ca_file"},
		{files + fmt.Sprintf("client_ca_file = %q\ncrl_file = %q", ca.CertFile, testca.New(t, "other").CRLFile), "crl_file: "},

		{automatic, "acme.email: must be set"},
		{aTLSListener + `domains = ["mqtts://example.com"]` + anAccount, "is not a name"},
		{aTLSListener + `domains = ["*.example.com"]` + anAccount, "no challenge can work for the wildcard"},
		{aTLSListener + `domains = ["broker.local"]` + anAccount, "not a name in the public DNS"},
		{aTLSListener + `domains = ["10.0.0.1"]` + anAccount, "not a name in the public DNS"},
		{automatic + anAccount + `challenge = "tls-alpn-01"`, "no challenge can work: for tls-alpn-01 the CA dials port 443 only"},
		{automatic + "[[listener]]\nurl = \"ws://0.0.0.0\"" + anAccount, "no challenge can work: http-01 needs port 80, which listener[2] has"},
		{automatic + anAccount + `challenge = "dns-01"`, "needs an [acme.dns] table"},
		{automatic + anAccount + `http_listen = ":8080"`, "warning: acme.http_listen: the CA dials port 80"},
		{automatic + anAccount + `tls_alpn_port = 8883`, "warning: acme.tls_alpn_port: the CA dials port 443"},
		{automatic + anAccount + `eab_key_id = "a"`, "acme.eab_key: must be set together with eab_key_id"},
		{automatic + anAccount + `eab_key = "YQ"`, "acme.eab_key_id: must be set together with eab_key"},
		{automatic + anAccount + "[acme.dns]\nserver = \"ns.example.com\"", "tsig_secret: must be set"},
		{automatic + anAccount + "[acme.dns]\ncommand = [\"./missing.sh\"]", "acme.dns.command: "},

		{aListener + "[[upstream]]\nname = \"a\"", "url: must be set"},
		{aListener + anUpstream + `urls = ["mqtt://a"]`, "cannot be combined with url"},
		{aListener + "[[upstream]]\nurls = [\"mqtt://a\", \"mqtt://a:1883\"]", "lists a:1883 twice"},
		{aListener + "[[upstream]]\nurl = \"mqtt://127.0.0.1:1884\"", "would connect to itself"},
		{aListener + anUpstream + anUpstream, "name: must be set when there are several"},
		{aListener + anUpstream + "cert_as_username = true", "would refuse every client"},
		{aListener + anUpstream + "[upstream.tls]\nserver_name = \"a\"", "has no effect unless"},
		{secure + `fingerprints = ["AB:CD"]`, "is not the 64 hex digits"},
		{secure + `fingerprints = []`, "fingerprints: cannot be empty"},
		{secure + fmt.Sprintf("fingerprints = [%q]\nca_file = %q", pki.Fingerprint(cert.Leaf), ca.CertFile), "cannot be combined with ca_file"},
		{aListener + "[[route]]\nupstream = \"mian\"", `did you mean "main"`},
		{aListener + "[[route]]\nupstream = \"main\"\nlisteners = [\"web\"]", `no listener is named "web"`},
	} {
		cfg, err := parseEdge(t, tc[0])
		said := fmt.Sprint(err)
		if err == nil && strings.HasPrefix(tc[1], "warning") {
			said = fmt.Sprint(cfg.Warnings)
		}
		if !strings.Contains(said, tc[1]) {
			t.Errorf("for\n%s\ngot %s\nwant %s", tc[0], said, tc[1])
		}
	}
}

func TestChallengeFollowsTheSetUp(t *testing.T) {
	on443 := "[[listener]]\nurl = \"wss://:443\"\n[listener.tls]\n" + aDomain
	for want, text := range map[string]string{
		config.ChallengeHTTP:    aTLSListener + aDomain + anAccount,
		config.ChallengeTLSALPN: aTLSListener + aDomain + on443 + anAccount,
		config.ChallengeDNS:     on443 + anAccount + aDNSServer,
	} {
		cfg, err := parseEdge(t, text)
		testbed.Must(t, err)
		if cfg.ACME.Challenge != want || len(cfg.Warnings) > 0 {
			t.Errorf("got %s with %v, want %s", cfg.ACME.Challenge, cfg.Warnings, want)
		}
		if dns := cfg.ACME.DNS; dns != nil && !slices.Equal(dns.Resolvers, []string{"ns.example.com:53"}) {
			t.Errorf("resolvers %q; want the server, and never a public one", dns.Resolvers)
		}
	}
}

func TestUpstreamProfiles(t *testing.T) {
	limits := func(keys string) upstream.Limits {
		cfg, err := parseEdge(t, aListener+anUpstream+keys+"\n[limits]\nmax_packet_size = \"1MiB\"")
		testbed.Must(t, err)
		return cfg.Routing().Upstreams[0].Limits
	}
	profiles := upstream.Profiles()
	field, _ := reflect.TypeFor[config.BrokerLimits]().FieldByName("Profile")
	if names := slices.Sorted(strings.SplitSeq(field.Tag.Get("oneof"), ",")); !slices.Equal(names, slices.Sorted(maps.Keys(profiles))) {
		t.Errorf("the key takes %q, which are not the profiles", names)
	}
	for name, want := range profiles {
		if want.MaxPacketSize == 0 {
			want.MaxPacketSize = 1 << 20
		}
		if got := limits(fmt.Sprintf("profile = %q", name)); got != want || got.KeepsState {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
	want := upstream.DefaultLimits()
	if want.MaxPacketSize = 1 << 20; limits("") != want {
		t.Errorf("defaults %+v, want %+v", limits(""), want)
	}
	got := limits("profile = \"wolfmqtt-2.0\"\nmax_links = 0\nmax_qos = 0")
	if got.MaxLinks != 0 || got.MaxQoS != 0 || got.MaxPacketSize != 4096 || got.MaxFilters != 12 || got.MaxWillSize != 256 || !got.QoS2AtPublish {
		t.Errorf("wolfMQTT with two keys set: %+v", got)
	}
}

func TestUpstreamPathIsKeptAsWritten(t *testing.T) {
	const written = "wss://[::1]:443/a%2Fb?token=x%20y"
	cfg, err := parseEdge(t, aListener+"[[upstream]]\nurl = \""+written+"\"")
	testbed.Must(t, err)
	if got := cfg.Routing().Upstreams[0].URLs[0].String(); got != written {
		t.Errorf("got %s", got)
	}
}

func TestMistakesInTheKeysOfTranslation(t *testing.T) {
	for keys, want := range map[string]string{
		`versions = []`:                      `must have at least one of "3.1"`,
		`versions = ["bridge"]`:              `must have at least one of "3.1"`,
		`versions = ["5"]`:                   `"5" is not one of 3.1, 3.1.1, 5.0`,
		`lacks = ["nolocal"]`:                `"nolocal" is not one of`,
		`grant_anyway = ["receive_maximum"]`: `"receive_maximum" is not one of`,
		`copy_per_subscription = ["bridge"]`: `"bridge" is not one of`,
		`max_keep_alive = "1500ms"`:          "whole number of seconds",
		`max_keep_alive = "19h"`:             "18h",
	} {
		if _, err := parseEdge(t, aListener+anUpstream+keys); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", keys, err, want)
		}
	}
}

func TestVersionsWithoutHeldClientsGetAWarning(t *testing.T) {
	const config = aListener + anUpstream + "versions = [\"3.1.1\"]\n[sessions]\nhold = \"none\"\n"
	for rule, warnings := range map[string]int{"": 1, "[[rule]]\nclient_ids = [\"a\"]\nhold = \"all\"": 0} {
		cfg, err := parseEdge(t, config+rule)
		if testbed.Must(t, err); len(cfg.Warnings) != warnings {
			t.Errorf("with %q: got %v", rule, cfg.Warnings)
		}
	}
}

func TestAnEmptyListUndoesThatOfAProfile(t *testing.T) {
	cfg, err := parseEdge(t, aListener+anUpstream+"profile = \"wolfmqtt-2.0\"\nlacks = []\ncopy_per_subscription = []")
	testbed.Must(t, err)
	if got := cfg.Routing().Upstreams[0].Limits; got.Lacks != 0 || got.CopyPerSubscription != 0 || got.Versions != upstream.MQTT311|upstream.MQTT5 {
		t.Errorf("got %+v", got)
	}
}

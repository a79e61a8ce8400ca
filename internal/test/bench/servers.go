package bench

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/rig"
	"github.com/mqttwall/mqttwall/validate/packet"
)

type program string

const (
	mqttwall  program = "mqttwall"
	haproxy   program = "haproxy"
	nginx     program = "nginx"
	mosquitto program = "mosquitto"
	nats      program = "nats-server"
	// anyBroker is Options.Broker, or else mosquitto.
	anyBroker program = "broker"
)

// PortMark stands for the port in Options.Broker.
const PortMark = "{port}"

const (
	// maxInflight is the window of the brokers, and of mqttwall with wideWindows.
	maxInflight = 1000
	// A proxy takes two of its open files for each client.
	maxClients, spareClients = 9000, 50
	openFiles                = 19500
	// pemFile holds the certificate and its key.
	pemFile = "server.pem"
)

// start runs the side's broker and proxy.
func (t *trial) start(s setup) error {
	s.version, s.payload = cmp.Or(s.version, packet.V311), cmp.Or(s.payload, payloadSize)
	t.setup = s
	if err := t.startBroker(); err != nil {
		return err
	}
	if t.beforeProxy != nil {
		if err := t.beforeProxy(); err != nil {
			return err
		}
	}
	if t.side.proxy == "" {
		return nil
	}
	if err := t.startProxy(); err != nil {
		return err
	}
	var err error
	t.startMemory, err = memory(t.proxy.PID(), resident)
	return err
}

func (t *trial) reserve() (*rig.Port, error) {
	port, err := rig.ReservePort()
	if err == nil {
		t.atEnd(port.Free)
	}
	return port, err
}

func (t *trial) startBroker() error {
	port, err := t.reserve()
	if err != nil {
		return err
	}
	t.brokerAddr, t.addr = port.Addr(), port.Addr()
	switch {
	case t.side.broker == nats:
		t.broker, err = t.prepare(nats, fmt.Sprintf(natsConfig, t.addr, maxInflight), "-c")
	case t.hasGivenBroker():
		t.broker = t.givenBroker(port)
	default:
		t.broker, err = rig.Mosquitto(t.dir, port, t.mosquittoConfig())
	}
	if err != nil {
		return err
	}
	t.atEnd(t.broker.Kill)
	return t.broker.Start()
}

func (t *trial) hasGivenBroker() bool { return t.side.broker == anyBroker && len(t.Broker) > 0 }

func (t *trial) givenBroker(port *rig.Port) *rig.Process {
	process := &rig.Process{LogPath: filepath.Join(t.dir, "broker.log"), Listens: []string{port.Addr()}}
	for _, word := range t.Broker {
		process.Command = append(process.Command, strings.ReplaceAll(word, PortMark, strconv.Itoa(port.Number)))
	}
	return process
}

func (t *trial) startProxy() error {
	port, err := t.reserve()
	if err != nil {
		return err
	}
	admin, err := t.reserve()
	if err != nil {
		return err
	}
	t.addr, t.adminAddr = port.Addr(), admin.Addr()
	if t.tls {
		if err := t.issueCertificate(); err != nil {
			return err
		}
	}
	switch t.side.proxy {
	case haproxy:
		t.proxy, err = t.prepare(haproxy, t.haproxyConfig(), "-db", "-f")
	case nginx:
		t.proxy, err = t.prepare(nginx, t.nginxConfig(), "-p", t.dir, "-c")
	default:
		t.proxy, err = t.prepare(mqttwall, t.wallConfig(), "run", "--config")
	}
	if err != nil {
		return err
	}
	t.proxy.Command = slices.Concat(t.wrapper, t.proxy.Command)
	t.atEnd(t.proxy.Kill)
	return t.proxy.Start()
}

// prepare writes a program's config, whose path becomes its last argument.
func (t *trial) prepare(p program, config string, args ...string) (process *rig.Process, err error) {
	path := t.Binary
	if p != mqttwall {
		if path, err = rig.LookPath(string(p)); err != nil {
			return nil, err
		}
	}
	file := filepath.Join(t.dir, string(p))
	return &rig.Process{
		Command: slices.Concat([]string{path}, args, []string{file + ".conf"}),
		Dir:     t.dir, LogPath: file + ".log", Listens: []string{t.addr},
	}, os.WriteFile(file+".conf", []byte(config), 0o600)
}

func (t *trial) issueCertificate() error {
	const name = "localhost"
	cert, err := pki.Issue(nil, pki.LeafTemplate(x509.ExtKeyUsageServerAuth, time.Hour, name), pki.ECDSA)
	if err != nil {
		return err
	}
	chain, key, err := pki.EncodePEM(cert)
	if err != nil {
		return err
	}
	t.clientTLS = &tls.Config{
		MinVersion: tls.VersionTLS13, CurvePreferences: []tls.CurveID{tls.X25519},
		RootCAs: pki.Pool([]*x509.Certificate{cert.Leaf}), ServerName: name,
		// A message of 15 KB is to travel as one record, as OpenSSL would send it.
		DynamicRecordSizingDisabled: true,
	}
	return os.WriteFile(filepath.Join(t.dir, pemFile), append(chain, key...), 0o600)
}

func onlyIf(wanted bool, text string) string {
	if wanted {
		return text
	}
	return ""
}

const natsConfig = `server_name: bench
listen: "127.0.0.1:-1"
jetstream { store_dir: "jetstream", sync_interval: always }
mqtt { listen: %q, max_ack_pending: %d }
`

// mosquittoConfig keeps the default limit on a subscriber's queue, so a run that overflows it fails.
func (t *trial) mosquittoConfig() string {
	if t.overloaded {
		return "allow_anonymous true\n"
	}
	return fmt.Sprintf("allow_anonymous true\nmax_inflight_messages %d\n", maxInflight) +
		onlyIf(t.brokerLog, "log_dest topic\n") + onlyIf(t.nagle, "set_tcp_nodelay false\n") +
		onlyIf(t.packetLog, "log_type all\n") + onlyIf(t.longQueue, fmt.Sprintf("max_queued_messages %d\n", 4*maxInflight))
}

// haproxyConfig checks the CONNECT, which is all of MQTT that HAProxy can check. It has one thread,
// as mqttwall has one socket loop on two cores, and the cipher that Go picks.
func (t *trial) haproxyConfig() string {
	return fmt.Sprintf(`global
  nbthread 1
  maxconn %d
  ssl-default-bind-ciphersuites TLS_AES_128_GCM_SHA256
listen mqtt
  mode tcp
  bind %s %s
  timeout connect 30s
  timeout client 1h
  timeout server 1h
  tcp-request inspect-delay 30s
  tcp-request content reject unless { req.payload(0,0),mqtt_is_valid }
  server broker %s
`, t.scaled(maxClients)+spareClients, t.addr, onlyIf(t.tls, "ssl crt "+pemFile), t.brokerAddr)
}

// nginxConfig is one process that copies bytes and checks nothing.
func (t *trial) nginxConfig() string {
	secure := fmt.Sprintf(`ssl_certificate %[1]s; ssl_certificate_key %[1]s;
    ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;`, pemFile)
	return fmt.Sprintf(`load_module /usr/lib/nginx/modules/ngx_stream_module.so;
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events { worker_connections %d; }
stream {
  server {
    listen %s %s;
    %s
    proxy_timeout 1h;
    proxy_pass %s;
  }
}
`, 2*(t.scaled(maxClients)+spareClients), t.addr, onlyIf(t.tls, "ssl"), onlyIf(t.tls, secure), t.brokerAddr)
}

const dataDir = "data"

func (t *trial) wallConfig() string {
	var text strings.Builder
	fmt.Fprintf(&text, "data_dir = %q\n[[listener]]\nurl = \"%s://%s\"\n", dataDir, t.scheme(), t.addr)
	if t.tls {
		fmt.Fprintf(&text, "[listener.tls]\ncert_file = %[1]q\nkey_file = %[1]q\n", pemFile)
	}
	fmt.Fprintf(&text, "[[upstream]]\nurl = \"mqtt://%s\"\n%s", t.brokerAddr, t.upstreamKeys)
	if t.longQueue {
		fmt.Fprintf(&text, "publish_window = %[1]d\ndelivery_window = %[1]d\n", maxInflight)
	}
	if t.wideWindows {
		fmt.Fprintf(&text, "max_inflight = %[1]d\n[sessions]\nmax_inflight = %[1]d\n", maxInflight)
	}
	if t.admin {
		fmt.Fprintf(&text, "[admin]\nlisten = %q\n", t.adminAddr)
	}
	if t.rules > 0 {
		text.WriteString("[policy]\ndefault = \"deny\"\n")
		writeRules(&text, t.scaled(t.rules))
	}
	return text.String() + t.config
}

// writeRules gives each publisher a rule for its own topic, and lets the subscriber have them all.
func writeRules(text *strings.Builder, publishers int) {
	const rule = "[[rule]]\naction = \"allow\"\non = [\"connect\", %s]\nclient_ids = [%q]\ntopics = [%q]\n"
	for i := range publishers {
		fmt.Fprintf(text, rule, `"publish"`, publisherID(i), topicOf(i))
	}
	fmt.Fprintf(text, rule, `"subscribe", "receive"`, subscriberID(0), allTopics)
}

//go:build linux

package install_test

import (
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func TestCompose(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(top, "packaging/compose")
	var file struct {
		Services map[string]struct {
			Build          string
			Environment    map[string]string
			Ports, Volumes []string
			Healthcheck    struct{ Test []string }
		}
	}
	testbed.Must(t, yaml.Unmarshal([]byte(read(t, dir, "compose.yaml")), &file))
	wall, mosquitto := file.Services["mqttwall"], file.Services["mosquitto"]
	requireText(t, "the Dockerfile to build", read(t, dir, wall.Build, "Dockerfile"), "ENTRYPOINT")
	requireText(t, "the ports", strings.Join(wall.Ports, " ")+" ", ":1883 ", ":9883 ")
	if len(mosquitto.Ports) > 0 {
		t.Errorf("the broker, which lets everyone in, publishes %v", mosquitto.Ports)
	}

	broker, data := testbed.Addr(t), ordinaryUser(t)
	host, port, _ := strings.Cut(broker, ":")
	source, _, _ := strings.Cut(mosquitto.Volumes[0], ":")
	moved := strings.NewReplacer("listener 1883 0.0.0.0", "listener "+port+" "+host, "/mosquitto/data", data.home).Replace(read(t, dir, source))
	if listeners := found(`(?m)^listener (.*)`, moved); len(listeners) != 1 || listeners[0] != port+" "+host {
		t.Fatalf("the test does not know the listeners %q", listeners)
	}
	data.run(t, "sh", "-c", `printf %s "$0" > mosquitto.conf`, moved)
	data.start(t, []string{broker}, testbed.Need(t, "mosquitto"), "-c", "mosquitto.conf")

	c := newContainer(t, "mosquitto:1883", broker)
	for name, value := range wall.Environment {
		c.setenv(name + "=" + value)
	}
	for _, volume := range wall.Volumes {
		if parts := strings.Split(volume, ":"); strings.HasPrefix(parts[0], "./") {
			c.write(filepath.Join(parts[1], "mqttwall.toml"), c.config(read(t, dir, parts[0], "mqttwall.toml")), 0o444)
		} else {
			c.volume(parts[1])
		}
	}
	c.seal()
	c.shell(strings.Replace(guideLines(t, `(?m)^(.*docker compose run.*)`), "docker compose run --rm -T --no-deps ", "", 1))
	node := c.start()
	c.run(t, wall.Healthcheck.Test[1:]...)
	c.requireService(node)
	c.run(t, "mqttwall", "reload")
}

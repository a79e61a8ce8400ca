//go:build linux

package install_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// manifest has the fields of the ConfigMap and the StatefulSet together.
type manifest struct {
	Data map[string]string
	Spec struct {
		Template struct {
			Spec struct {
				Containers []podContainer
				Volumes    []podVolume
			}
		}
	}
}

type podContainer struct {
	Env   []struct{ Name, Value string }
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Startup   podProbe `yaml:"startupProbe"`
	Liveness  podProbe `yaml:"livenessProbe"`
	Readiness podProbe `yaml:"readinessProbe"`
}

type podProbe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

type podVolume struct {
	Name   string
	Secret *struct {
		Mode fs.FileMode `yaml:"defaultMode"`
	}
}

func readManifest(t *testing.T) (m manifest) {
	for documents := yaml.NewDecoder(strings.NewReader(read(t, top, "packaging/kubernetes/mqttwall.yaml"))); ; {
		err := documents.Decode(&m)
		if errors.Is(err, io.EOF) {
			return m
		}
		testbed.Must(t, err)
	}
}

// project lays files out as a kubelet does: each is a link into ..data, which is a link to one version of them all.
func (c *container) project(folder, version string, files map[string]string, mode fs.FileMode) {
	c.chmodFolders(0o755)
	defer c.seal()
	dir := filepath.Join(c.root, folder)
	for name, content := range files {
		c.write(filepath.Join(folder, version, name), content, mode)
		if err := os.Symlink("..data/"+name, filepath.Join(dir, name)); !errors.Is(err, fs.ErrExist) {
			testbed.Must(c.t, err)
		}
	}
	testbed.Must(c.t, os.Symlink(version, dir+"/..data_tmp"))
	testbed.Must(c.t, os.Rename(dir+"/..data_tmp", dir+"/..data"))
}

// status asks the admin server on loopback, under the name host.
func (c *container) status(host, path, token string) int {
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, "http://"+c.admin+path, nil)
	testbed.Must(c.t, err)
	request.Host, request.Close = host, true
	request.Header.Set("User-Agent", "kube-probe/1.34")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	testbed.Must(c.t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func secretsByTheGuide(c *container) map[string]string {
	c.shell(guideLines(c.t, "(?s)(mkdir -m 0700 secrets.*?)```"))
	entries, err := os.ReadDir(filepath.Join(c.home, "secrets"))
	testbed.Must(c.t, err)
	secrets := map[string]string{}
	for _, entry := range entries {
		secrets[entry.Name()] = read(c.t, c.home, "secrets", entry.Name())
	}
	return secrets
}

func TestKubernetes(t *testing.T) {
	t.Parallel()
	m := readManifest(t)
	pod, volumes := m.Spec.Template.Spec.Containers[0], m.Spec.Template.Spec.Volumes
	broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{Users: map[string]string{"mqttwall": brokerPassword}})
	c := newContainer(t, "broker:1883", broker.Addr)
	c.seal()
	secrets := secretsByTheGuide(c)
	for _, variable := range pod.Env {
		c.setenv(variable.Name + "=" + variable.Value)
	}
	var updateSecrets func(version string)
	for _, mount := range pod.Mounts {
		switch i := slices.IndexFunc(volumes, func(v podVolume) bool { return v.Name == mount.Name }); {
		case i < 0:
			c.chmodFolders(0o755)
			c.volume(mount.Path)
		case volumes[i].Secret == nil:
			c.project(mount.Path, "..1", map[string]string{"mqttwall.toml": c.config(m.Data["mqttwall.toml"])}, 0o444)
		default:
			updateSecrets = func(version string) { c.project(mount.Path, version, secrets, volumes[i].Secret.Mode) }
			updateSecrets("..1")
		}
	}
	c.seal()
	node := c.start()

	ports := map[string]string{}
	for _, port := range pod.Ports {
		ports[port.Name] = fmt.Sprint(port.Number)
	}
	requireText(t, "the config", m.Data["mqttwall.toml"], `"mqtt://0.0.0.0:`+ports["mqtt"]+`"`)
	for _, p := range []podProbe{pod.Startup, pod.Liveness, pod.Readiness} {
		requireText(t, "the config", m.Data["mqttwall.toml"], `listen = "0.0.0.0:`+ports[p.Get.Port]+`"`)
		// A kubelet names the pod's address in Host.
		for _, podIP := range []string{"192.0.2.7", "2001:db8::7"} {
			if status := c.status(net.JoinHostPort(podIP, ports[p.Get.Port]), p.Get.Path, ""); status != http.StatusOK {
				t.Errorf("the probe of %s at %s got %d", p.Get.Path, podIP, status)
			}
		}
	}
	c.requireService(node)
	c.run(t, "mqttwall", "status")

	const newToken = "the-token-of-the-second-version"
	secrets["admin.token"], secrets["users"] = newToken, strings.Replace(secrets["users"], "meter-1", "meter-2", 1)
	updateSecrets("..2")
	testbed.Eventually(t, "the new token to count", func() bool { return c.status(c.admin, "/api/v1/status", newToken) == http.StatusOK })
	testbed.Connect(t, c.mqtt, probe.Login(probe.Clean(packet.V5, "newcomer"), "meter-2", devicePassword))
	c.run(t, "mqttwall", "reload")
	if log := node.Log(); strings.Contains(log, "every user") || strings.Contains(log, `"level":"error"`) {
		t.Error("mqttwall complains")
	}
}

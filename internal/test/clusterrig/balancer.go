// Package clusterrig has what tests and the soak command put around a cluster's
// nodes: a real HAProxy in front, and a record of who writes to the database.
package clusterrig

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/mqttwall/mqttwall/internal/test/rig"
)

// A node that refuses a connection is passed over at once, so there are no health checks to wait for.
const balancerConfig = `global
  maxconn 400
  nbthread 1
defaults
  mode tcp
  timeout connect 30s
  timeout client 1h
  timeout server 1h
  retries 3
  option redispatch 1
listen nodes
  bind %s
  balance roundrobin
`

// Balancer prepares, in dir, an HAProxy that gives connections to the nodes in turn.
func Balancer(dir, addr string, nodes []string) (*rig.Process, error) {
	program, err := rig.LookPath("haproxy")
	if err != nil {
		return nil, err
	}
	path, config := filepath.Join(dir, "haproxy.cfg"), fmt.Sprintf(balancerConfig, addr)
	for i, node := range nodes {
		config += fmt.Sprintf("  server node%d %s\n", i, node)
	}
	return &rig.Process{
		Command: []string{program, "-db", "-f", path}, Dir: dir, LogPath: filepath.Join(dir, "haproxy.log"), Listens: []string{addr},
	}, os.WriteFile(path, []byte(config), 0o600)
}

package soak

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/mqttwall/mqttwall/internal/test/rig"
)

// Fault is one way to disturb a run. Inject breaks something, calls linger for
// a random short while if it likes, and mends what it broke.
type Fault struct {
	Name   string
	Inject func(linger func()) error
}

// Deployment is mqttwall as it stands between the devices and the broker: one
// process, or a cluster with its balancer and database.
type Deployment interface {
	// Addr is where devices connect.
	Addr() string
	// Faults are added to those of the broker and the network.
	Faults() []Fault
	// Err says, between faults, whether a part has ended by itself.
	Err() error
	// Writers returns how often a session has had a new writer, and each time that was not the node with the claim.
	Writers() (runs int, faults []string, err error)
	Close()
}

// Site is what a Deployment is built from.
type Site struct {
	Dir      string // for its files
	Binary   string
	Upstream string // the [[upstream]] table, and the policy that it needs
}

// Node prepares one mqttwall process in a folder of its own. The tables of
// config are added to its listener, upstream and audit log.
func (s Site) Node(name string, port *rig.Port, config string) (*rig.Process, error) {
	dir := filepath.Join(s.Dir, name)
	path := filepath.Join(dir, "mqttwall.toml")
	text := fmt.Sprintf("data_dir = 'data'\n[audit]\npath = 'audit.jsonl'\n[[listener]]\nurl = 'mqtt://%s'\n%s%s", port.Addr(), s.Upstream, config)
	node := &rig.Process{
		Command: []string{s.Binary, "run", "--config", path},
		Dir:     dir, LogPath: filepath.Join(dir, "mqttwall.log"), Listens: []string{port.Addr()},
	}
	return node, errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(path, []byte(text), 0o600))
}

type single struct {
	port *rig.Port
	node *rig.Process
}

// Single deploys one mqttwall with the embedded store.
func Single(site Site) (Deployment, error) {
	port, err := rig.ReservePort()
	if err != nil {
		return nil, err
	}
	s := &single{port: port}
	if s.node, err = site.Node("mqttwall", port, ""); err == nil {
		err = s.node.Start()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *single) Addr() string { return s.port.Addr() }

func (s *single) Faults() []Fault {
	kill := Fault{"SIGKILL mqttwall", func(linger func()) error { return killAndStart(s.node, linger) }}
	stop := Fault{"SIGTERM mqttwall", func(func()) error { return stopAndStart(s.node) }}
	// A kill is what the store exists for, so it comes up most often.
	return []Fault{kill, kill, kill, stop}
}

func (s *single) Err() error { return endedByItself(s.node) }

// Writers has nothing to tell: the embedded store's lock admits one process.
func (*single) Writers() (int, []string, error) { return 0, nil, nil }

func (s *single) Close() {
	s.node.Kill()
	s.port.Free()
}

func killAndStart(p *rig.Process, linger func()) error {
	p.Kill()
	linger()
	return p.Start()
}

func stopAndStart(p *rig.Process) error {
	if err := p.Stop(); err != nil {
		return err
	}
	return p.Start()
}

func endedByItself(p *rig.Process) error {
	if p.Running() {
		return nil
	}
	return errors.Join(fmt.Errorf("%s ended by itself; see %s", p.Name(), p.LogPath), p.Wait())
}

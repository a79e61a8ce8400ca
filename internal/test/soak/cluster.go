package soak

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/clusterrig"
	"github.com/mqttwall/mqttwall/internal/test/pgrig"
	"github.com/mqttwall/mqttwall/internal/test/rig"
)

const (
	clusterSize  = 3
	clusterLease = 2 * time.Second
)

type cluster struct {
	server   *pgrig.Server
	database clusterrig.Database
	nodes    []*clusterNode
	balancer *rig.Process
	undo     []func()
}

type clusterNode struct {
	*rig.Process
	name string
	// wire is its way to the database.
	wire *rig.Forwarder
}

// Cluster deploys three nodes on one PostgreSQL, behind HAProxy.
func Cluster(site Site) (Deployment, error) {
	c := new(cluster)
	if err := c.deploy(site); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *cluster) deploy(site Site) (err error) {
	if c.server, err = pgrig.Start(); err != nil {
		return err
	}
	c.undo = append(c.undo, c.server.Close)
	url, err := c.server.NewDatabase()
	if err != nil {
		return err
	}
	c.database = clusterrig.Database(url)
	var addrs []string
	for i := range clusterSize {
		if err := c.addNode(site, fmt.Sprint("node", i)); err != nil {
			return err
		}
		addrs = append(addrs, c.nodes[i].Listens...)
	}
	port, err := c.reservePort()
	if err != nil {
		return err
	}
	if c.balancer, err = clusterrig.Balancer(site.Dir, port.Addr(), addrs); err != nil {
		return err
	}
	c.undo = append(c.undo, c.balancer.Kill)
	return errors.Join(c.balancer.Start(), c.database.WatchWriters())
}

func (c *cluster) reservePort() (*rig.Port, error) {
	port, err := rig.ReservePort()
	if err == nil {
		c.undo = append(c.undo, port.Free)
	}
	return port, err
}

func (c *cluster) addNode(site Site, name string) error {
	port, err := c.reservePort()
	if err != nil {
		return err
	}
	n := &clusterNode{name: name}
	if n.wire, err = rig.Forward(c.server.Addr(), nil); err != nil {
		return err
	}
	c.undo = append(c.undo, n.wire.Close)
	table, err := c.database.StoreTable(name, n.wire.Addr(), filepath.Join(site.Dir, "store.key"), clusterLease)
	if err != nil {
		return err
	}
	if n.Process, err = site.Node(name, port, table); err != nil {
		return err
	}
	c.nodes, c.undo = append(c.nodes, n), append(c.undo, n.Kill)
	return n.Start()
}

func (c *cluster) Addr() string { return c.balancer.Listens[0] }

func (c *cluster) Faults() []Fault {
	return []Fault{
		c.nodeFault("SIGKILL a node", func(n *clusterNode, linger func()) error { return killAndStart(n.Process, linger) }),
		c.nodeFault("SIGTERM a node", func(n *clusterNode, _ func()) error { return stopAndStart(n.Process) }),
		c.nodeFault("freeze a node past its lease", func(n *clusterNode, linger func()) error {
			return errors.Join(n.Signal(freeze), c.outlastLease(n, linger), n.Signal(thaw))
		}),
		c.nodeFault("cut a node off from the database past its lease", func(n *clusterNode, linger func()) error {
			// What it has sent meanwhile reaches the database after another node has claimed its sessions.
			n.wire.Freeze()
			defer n.wire.Restore()
			return c.outlastLease(n, linger)
		}),
		c.nodeFault("cut a node's database connections", func(n *clusterNode, linger func()) error {
			return interrupt(n.wire, n.wire.Freeze)(linger)
		}),
		{"crash the database", func(linger func()) error {
			err := c.server.Crash()
			linger()
			return errors.Join(err, c.server.Start())
		}},
		{"stop the database past all leases", func(func()) error {
			err := c.server.Stop()
			time.Sleep(clusterLease)
			return errors.Join(err, c.server.Start())
		}},
	}
}

// nodeFault strikes the node with the most sessions, as an idle one has nothing to lose.
func (c *cluster) nodeFault(name string, inject func(n *clusterNode, linger func()) error) Fault {
	return Fault{name, func(linger func()) error {
		busiest, err := c.database.Query(`
			SELECT split_part(node, '#', 1) FROM mqttwall_leases l JOIN mqttwall_sessions s ON s.owner = l.id
			GROUP BY 1 ORDER BY count(*) DESC LIMIT 1`)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(c.nodes, func(n *clusterNode) bool { return slices.Contains(busiest, n.name) })
		return inject(c.nodes[max(i, 0)], linger)
	}}
}

// outlastLease waits until another node has ended n's lease, and has begun to claim its sessions.
func (c *cluster) outlastLease(n *clusterNode, linger func()) error {
	var err error
	ended := rig.Poll(context.Background(), func() bool {
		var leases []string
		time.Sleep(4 * beat) // each query makes a connection
		leases, err = c.database.Query(`SELECT node FROM mqttwall_leases WHERE split_part(node, '#', 1) = $1`, n.name)
		return err == nil && len(leases) == 0
	})
	if !ended {
		return errors.Join(fmt.Errorf("no node ended the lease of %s", n.name), err)
	}
	linger()
	return nil
}

func (c *cluster) Err() error {
	errs := []error{endedByItself(c.balancer)}
	for _, n := range c.nodes {
		errs = append(errs, endedByItself(n.Process))
	}
	return errors.Join(errs...)
}

func (c *cluster) Writers() (runs int, faults []string, err error) { return c.database.Writers() }

func (c *cluster) Close() {
	for _, undo := range slices.Backward(c.undo) {
		undo()
	}
}

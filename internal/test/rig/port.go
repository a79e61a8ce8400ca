// Package rig runs real processes and sockets on loopback. It knows nothing of
// package testing, so that the soak command can share it with the tests.
package rig

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

// The ports lie below every system's ephemeral range, so that no outgoing
// connection takes one while its server restarts.
const (
	firstPort = 20000
	portCount = 6000
)

var loopback = net.IPv4(127, 0, 0, 1)

// Port is a loopback TCP port that no other user of this package, in any
// process, is given until Free.
type Port struct {
	Number int
	// lock is a UDP socket on a twin port: a lock that dies with its process.
	lock *net.UDPConn
}

// ReservePort finds a free port.
func ReservePort() (*Port, error) {
	start := rand.IntN(portCount)
	for i := range portCount {
		number := firstPort + (start+i)%portCount
		lock, err := net.ListenUDP("udp4", &net.UDPAddr{IP: loopback, Port: number + portCount})
		if err != nil {
			continue
		}
		if isFree(number) {
			return &Port{Number: number, lock: lock}, nil
		}
		_ = lock.Close()
	}
	return nil, errors.New("no free loopback port to reserve")
}

func isFree(number int) bool {
	defer holdForks()()
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback, Port: number})
	return err == nil && listener.Close() == nil
}

// Addr returns the port as host:port.
func (p *Port) Addr() string { return net.JoinHostPort(loopback.String(), strconv.Itoa(p.Number)) }

// Free gives the port up.
func (p *Port) Free() { _ = p.lock.Close() }

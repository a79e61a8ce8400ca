package wsconn

import "github.com/gobwas/ws"

// maxPongs bounds what a peer can pile up by pinging and never reading, to about 4 KiB.
const maxPongs = 32

// answers are the control frames that the peer is owed.
type answers struct {
	pongs [][]byte
	// status is for the Close frame. Zero stands for a normal closure.
	status ws.StatusCode
}

// addPong always keeps the latest, as only that must be sent (RFC 6455, section 5.5.3).
func (a *answers) addPong(payload []byte) {
	a.pongs = append(a.pongs[:min(len(a.pongs), maxPongs-1)], payload)
}

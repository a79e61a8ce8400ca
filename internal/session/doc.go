// Package session is the state machine of one held session: mqttwall as the MQTT server toward one
// device. It does no I/O and reads no clock, so transcripts and a simulation can test all of it.
//
// # The parts
//
//	          ┌──────────────────────── Machine ────────────────────────┐
//	          │ Session                                  link.Own       │
//	device ◀──┼─ queue toward the device ◀── Deliver ─── receipts, ids ◀┼── broker
//	       ───┼▶ queue toward the broker ─── Publish ──▶ back-off ──────┼─▶
//	          │  owner, credentials, will,               login,         │
//	          │  subscriptions, phase                    login check    │
//	          └────────────────────────── outbox ───────────────────────┘
//
// A [Session] keeps what belongs to the device. It reaches the broker only through the interface
// link.Link. A [Machine] joins a Session to a link of its own, as above, or to a port of a shared one
// (links.go). It is what a driver runs. On a shared link it can shrink to a [Sleeper].
//
// Three things about a client are kept apart. Its owner says who it is (owner.go). Its credentials
// are what it showed (credentials.go). The link's login is how mqttwall logs in to the broker.
//
// phase.go has a session's life, from its first CONNECT to its removal, and admission.go says how
// a client becomes its device.
//
// # Driving a Machine
//
// The driver gives the machine events: a client arrives, a frame comes, a connection closes. After
// each batch of events, and at Deadline, it calls Advance. The machine answers through its outbox.
// When Work says that there is something in it, the driver takes a Ready, and then:
//
//  1. It commits the Ready's changes to the store.
//  2. It carries out the Ready's actions, in order: it sends, closes, dials and loads.
//  3. Only then may it take the next Ready. It may give the machine events all the while.
//
// So nothing is sent before all that was stored earlier is on disk. That one rule keeps mqttwall
// from acknowledging what a crash could take back, and no code here has to think about crashes.
//
// After a restart, [Decode] makes a Machine from a session's State table, and Restart takes it up.
package session

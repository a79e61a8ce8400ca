// Package sharedlink is the link that all sessions of an upstream share, as state machines without I/O.
//
//	session ── Port ──┐  orders   ┌─────── Hub ───────┐
//	session ── Port ──┼─────────▶ │ publisher ────────┼──▶ broker
//	session ── Port ──┘ ◀──────── │ router ◀ receiver ◀┼─── (three
//	                      mail    │ retained, suspects ┼◀─▶  connections)
//	                              └───────────────────┘
//
// A [Hub] speaks to the broker. A [Port] is one session's link.Link, and lives inside that session's
// machine. The two never call each other: a Port gives an [Order] as an action of its session, and
// the Hub answers with [Mail] in a [Delivery].
//
// # The three connections
//
// The receiver subscribes to the shared topics and never publishes, so no device can make the broker
// hang up on it. The publisher carries the sessions' messages, in turn. The side connection asks for
// retained messages, and publishes for sessions that may have made the broker hang up. It makes way
// for login checks, which the driver runs in its place.
//
// # Driving a Hub
//
// After each batch of events, and at Deadline, the driver calls Advance. It then carries out what
// Prompt returns, at once. Whenever HasDelivery holds, it takes a Delivery, and:
//
//  1. It gives each parcel to its session, through Port.Post.
//  2. It calls Seal, and commits the Delivery's changes in one commit with those of the sessions.
//  3. It carries out the Delivery's actions, which acknowledge the messages, and calls Settled.
//
// Deliveries go through each step in order. So a message is with all of its sessions or with none,
// and the broker is told only once it is with all.
package sharedlink

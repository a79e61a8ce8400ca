// Package metrics exports a node's state and counts to Prometheus.
//
// Names and labels are promised for good. No label takes its value from a client.
package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

// Family describes one metric.
type Family struct {
	Name   string
	Type   string // "counter", "gauge" or "histogram"
	Labels []string
	Help   string

	desc *prometheus.Desc
}

const (
	counter   = "counter"
	gauge     = "gauge"
	histogram = "histogram"
)

var catalogue []*Family

// Catalogue returns all of mqttwall's own metrics.
func Catalogue() []*Family { return slices.Clone(catalogue) }

func define(kind, name, help string, labels ...string) *Family {
	f := &Family{Name: "mqttwall_" + name, Type: kind, Labels: labels, Help: help}
	f.desc = prometheus.NewDesc(f.Name, help, labels, nil)
	catalogue = append(catalogue, f)
	return f
}

var (
	ready             = define(gauge, "ready", "1 if /readyz succeeds.")
	reloadOK          = define(gauge, "config_last_reload_successful", "0 if the last reload was refused.")
	auditUp           = define(gauge, "audit_log_up", "0 while the audit log cannot be written.")
	auditEvents       = define(counter, "audit_events_total", "Occurrences in the audit log.", "event")
	logDropped        = define(counter, "log_dropped_lines_total", "Lines of the operational log that a slow or failing output lost.")
	openConns         = define(gauge, "open_connections", "Clients that are connected.", "listener", "path")
	maxConns          = define(gauge, "max_connections", "The limit on connections.")
	budgetLimit       = define(gauge, "budget_limit", "The size of a node-wide budget; 0 if it has no limit.", "budget")
	budgetUsed        = define(gauge, "budget_used", "How much of a node-wide budget is in use.", "budget")
	memoryWaiting     = define(gauge, "memory_waiting", "Connections and reads that wait for memory.")
	conns             = define(counter, "connections_total", "Clients that were admitted.", "listener", "path")
	refusedLogins     = define(counter, "refused_logins_total", "CONNECTs that mqttwall or the broker turned away.", "listener", "cause")
	handshakes        = define(counter, "handshake_failures_total", "PROXY, TLS and WebSocket handshakes that failed.", "listener")
	frames            = define(counter, "received_frames_total", "MQTT packets received.", "from", "packet")
	frameBytes        = define(counter, "received_bytes_total", "Bytes of the MQTT packets received.", "from")
	violations        = define(counter, "violations_total", "Checks that failed.", "check", "from", "action", "would_be")
	refusals          = define(counter, "refusals_total", "Refusals by a rule, limit, ban or block.", "rule", "action", "would_be")
	activeBans        = define(gauge, "active_bans", "Addresses that are banned.")
	activeBlocks      = define(gauge, "active_blocks", "Blocks that are in force.")
	sessions          = define(gauge, "sessions", "Held sessions that this node runs.", "upstream", "device")
	releasing         = define(gauge, "releasing_sessions", "Held sessions that are being left to the broker.", "upstream")
	links             = define(gauge, "links", "Held sessions by the state of their link.", "upstream", "state")
	pausedLinks       = define(gauge, "paused_links", "Paused links by the reason for the pause.", "upstream", "reason")
	sharedLinkUp      = define(gauge, "shared_link_up", "1 while a shared link receives and publishes, and the broker serves all of its topics.", "upstream")
	sharedSessions    = define(gauge, "shared_link_sessions", "Held sessions that a shared link serves.", "upstream")
	sharedConns       = define(gauge, "shared_link_connections", "A shared link's connections to the broker.", "upstream")
	sessionEvents     = define(counter, "session_events_total", "Turns in the life of sessions, links and the store.", "cause")
	queuedMessages    = define(gauge, "queued_messages", "Messages in all queues, those in flight included.", "upstream", "to")
	queuedBytes       = define(gauge, "queued_bytes", "Bytes in all queues.", "upstream", "to")
	deepestQueue      = define(gauge, "deepest_queue_messages", "Messages in the longest queue.", "upstream", "to")
	oldestMessage     = define(gauge, "oldest_message_age_seconds", "How long the oldest queued message has waited; 0 if there is none.", "upstream", "to")
	dropped           = define(counter, "dropped_messages_total", "Messages that were dropped or expired.", "cause")
	deadLetters       = define(counter, "dead_letters_total", "Messages that became dead letters.", "cause")
	resent            = define(counter, "resent_packets_total", "Packets that held sessions sent again, to either side.")
	droppedProperties = define(counter, "dropped_properties_total", "Properties of 5.0 devices that a 3.x broker could not carry.", "upstream", "property")
	withheld          = define(counter, "withheld_messages_total", "Messages that a held device had sent itself under No Local, or had already through an overlapping filter.", "upstream", "reason")
	storeUp           = define(gauge, "store_up", "0 while the store is full or failing, or the node has lost its lease.")
	commitDuration    = define(histogram, "store_commit_duration_seconds", "How long group commits took, sync included.")
	storeUsed         = define(gauge, "store_used_bytes", "The size of the store.")
	storeFree         = define(gauge, "store_free_bytes", "Room left on the embedded store's disk.")
	upstreamUp        = define(gauge, "upstream_up", "0 if a broker's address is down: it cannot be reached, or does not answer.", "upstream", "url")
	certStart         = define(gauge, "certificate_start_timestamp_seconds", "When a served certificate became valid.", "listener", "name", "key_type")
	certExpiry        = define(gauge, "certificate_expiry_timestamp_seconds", "When a served certificate expires.", "listener", "name", "key_type")
)

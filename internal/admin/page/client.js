// This view has all that is known of one client.

import { addressOf } from "./address.js";
import { get } from "./api.js";
import { exact } from "./bytes.js";
import { blockButton, blockKinds, kickButton, unblockButton } from "./changes.js";
import { badge, element, empty, facts, keyed, link, show, small, table } from "./dom.js";
import { age, ago, clock, count, size } from "./format.js";
import { showHistory } from "./history.js";
import { linkState, mayBeClipped, stateBadges } from "./parts.js";
import { longName, name, nodeName, prose } from "./text.js";
import { leaveTrace, offerTrace } from "./trace.js";

export const client = {
  title: "Client",
  tab: "Clients",
  interval: 2000,
  leave: leaveTrace,

  async load({ id }, signal) {
    const [known, history] = await Promise.all([
      get("clients/inspect", { client_id: id }, signal).catch((error) => (error.status === 404 ? null : Promise.reject(error))),
      // A node may keep no history, and the rest of the view is of use without it.
      get("clients/history", { client_id: id }, signal).catch((error) => ({ problem: error.message })),
    ]);
    return { known, history };
  },

  show({ known, history }, { place: { id }, status, mayChange }) {
    const c = known ?? { client_id: id };
    // While a connection to this node begins or ends, its session may be connected and yet not here.
    const isElsewhere = c.state === "connected" && !c.here && c.node && c.node !== status.node;
    const isIdBlocked = c.blocks?.some((block) => block.kind === "client_id");
    show("client-name", name(id));
    show("client-actions", mayChange && [c.here && kickButton(id), !isIdBlocked && blockButton(c)]);
    show("client-summary",
      element("p", "", known ? [stateBadges(c), " ", c.path && [badge("blue", c.path), " "], summary(c)] : unknown(id)),
      mayBeClipped(c, id) && keyed("clipped", element("div", "banner warn",
        "This may be only the start of a client id, as the history keeps it. If so, a block or a trace of this id misses the client.")),
      id.length > longName && element("details", "", element("summary", "", "The whole client id"), name(id, Infinity)),
      isElsewhere && keyed("elsewhere", element("div", "banner blue", "This client is connected to node ", nodeName(c.node), ", and this is the console of node ",
        nodeName(status.node), ". To kick or trace it, open the console of node ", nodeName(c.node), ". A block works from any node.")),
      c.blocks?.map((block) => blockNotice({ ...block, value: exact(block, "value") }, mayChange)));
    show("client-connection", known ? connection(c, status) : empty("It has not been seen."));
    show("client-queues", queues(c));
    show("client-subscriptions", subscriptions(c));
    showHistory(id, history, status);
    offerTrace({ id, mayChange, obstacle: isElsewhere && ["Trace it on node ", nodeName(c.node), ", where it is connected."], caveat: traceCaveat(c, status) });
  },
};

const unknown = (id) => ["Nothing is known of this client id. It must be exact here, so try a ", link(addressOf({ view: "clients", q: id }), "search"), "."];

function summary({ state, path, blocked }) {
  if (state === "away" && blocked) return "mqttwall keeps its session and its queues while it is blocked.";
  if (state === "away") return "The device has no connection. mqttwall holds its session, and stores its messages until it returns.";
  if (state === "gone") return path ? "It has left, and mqttwall holds no session for it." : "No accepted connection is on record.";
  return path === "held" ? "mqttwall holds its session, and stores its messages until they are delivered."
    : "Its frames pass through to the broker, and mqttwall stores nothing for it.";
}

function traceCaveat({ state, session }, status) {
  if (state === "connected" || !status.shared_store) return null;
  const runsElsewhere = session?.node && session.node !== status.node;
  return ["A trace here sees only node ", nodeName(status.node), ".", runsElsewhere && [" This session runs on node ", nodeName(session.node), "."]];
}

const blockNotice = (block, mayChange) => keyed(`${block.kind} ${block.value}`, element("div", "banner bad with-button",
  element("span", "", `The ${blockKinds[block.kind]} `, name(block.value), " is blocked", block.since && ` since ${clock(block.since)}`, ".",
    block.note && [" Note: ", prose(block.note)]),
  mayChange && unblockButton(block, "Unblock")));

const connection = (c, status) => facts(
  ["User", c.username && name(c.username)],
  ["Address", c.remote],
  ["Last seen", c.state !== "connected" && c.last_seen && `${clock(c.last_seen)}, ${ago(c.last_seen)}`],
  ["Node", status.shared_store && c.node && nodeName(c.node)],
  ["MQTT", c.version],
  ["Listener", c.listener],
  ["Upstream", c.upstream],
  ["Certificate", c.certificate_fingerprint && [name(c.certificate_subject), small(c.certificate_fingerprint)]]);

function queues({ session, path }) {
  if (!session) return empty(path === "relayed" ? "mqttwall queues nothing for a relayed client." : "No session is held.");
  if (session.device === "damaged") return empty("The stored session is damaged, and can only be purged.");
  const queue = (q) => (q.messages ? [
    element("strong", "", count(q.messages)), " waiting",
    small([size(q.bytes), q.oldest && `oldest ${age(q.oldest)}`, q.in_flight && `${count(q.in_flight)} in flight`].filter(Boolean).join(" · ")),
  ] : "nothing waits");
  return facts(
    ["To device", queue(session.to_device)],
    ["To broker", queue(session.to_broker)],
    ["Link", linkState(session)],
    ["Will", session.has_will ? "stored" : "none"],
    ["Release", session.releasing && session.waits_for && `waits for the ${session.waits_for}`]);
}

const subscriptions = (c) => table(c.subscriptions ?? [], (s) => s.filter, "No subscription is known.", [
  ["Filter", (s) => name(s.filter), "lead"],
  ["QoS", (s) => String(s.qos ?? 0), "number"],
]);

import { chart } from "./chart.js";
import { badge, count, duration, element, name, show, size, small, table } from "./text.js";

// Ages go by the node's clock, which the reader's may not match.
let now = 0;
const age = (time) => duration(now - Date.parse(time));

export function showStatus(status) {
  now = Date.parse(status.time);
  show("badges",
    status.problem ? badge("bad", "not ready") : badge(status.warnings ? "warn" : "good", status.warnings ? "ready, with warnings" : "ready"),
    badge(status.mode === "enforce" ? "blue" : "warn", status.mode),
    badge("muted", `hold: ${status.hold}`));
  show("node", `${status.shared_store ? `${status.node} · ` : ""}up ${age(status.started)}`);
  show("warnings", ...warnings(status));
  show("tiles", ...tiles(status));
  chart("traffic", status.history, 1000, [
    { field: "client_publishes", label: "from clients", tone: "blue" },
    { field: "broker_publishes", label: "from brokers", tone: "teal" },
  ]);
  chart("faults", status.history, 60_000, [
    { field: "violations", label: "violations", tone: "bad" },
    { field: "refusals", label: "refusals", tone: "warn" },
  ]);
  show("violations", violations(status.violations));
  show("offenders", offenders(status.offenders));
  document.getElementById("sharing").hidden = !status.shared_links;
  show("shared", sharedLinks(status.shared_links ?? []));
  show("upstreams", upstreams(status.upstreams));
  show("certificates", certificates(status.certificates));
}

function warnings({ warnings = [], stranded }) {
  const rest = stranded.count - stranded.first.length;
  const named = stranded.first.map((s) => element("li", "", name(s.client_id), " of upstream ", name(s.upstream)));
  return [
    ...warnings.map((text) => element("p", "banner", `Warning: ${text}.`)),
    ...(named.length ? [element("section", "card", element("h2", "", "Sessions without an upstream"),
      element("ul", "", ...named, rest > 0 && element("li", "", `and ${count(rest)} more`)))] : []),
  ];
}

function tiles(s) {
  const tile = (label, value, note, tone) =>
    element("div", "card", element("span", "muted", label), element("strong", tone, value), element("span", "muted", note));
  const queue = (label, q) => tile(label, count(q.messages), q.oldest ? `${size(q.bytes)} · oldest ${age(q.oldest)}` : "nothing waits");
  return [
    tile("Clients", count(s.relayed_connections + s.held_connections), `${count(s.relayed_connections)} relayed · ${count(s.held_connections)} held`),
    tile("Held sessions", count(s.sessions), `${count(s.sessions_away)} away · ${count(s.sessions_releasing)} releasing`),
    tile("Links up", count(s.links.up), `${count(s.links.down + s.links.restoring)} down · ${count(s.links.paused)} paused`, s.links.down || s.warnings ? "bad" : ""),
    queue("Queued to devices", s.to_device),
    queue("Queued to brokers", s.to_broker),
    tile("Store", size(s.store_used_bytes), s.store_free_bytes < 0 ? "in PostgreSQL" : `${size(s.store_free_bytes)} free`),
  ];
}

// evidence shows the bytes around the faulty one, which may lie past those that were kept.
function evidence({ evidence: hex, offset }) {
  const bytes = hex.match(/../g) ?? [];
  if (!bytes.length) return "";
  const shown = 12;
  const from = Math.max(0, Math.min(offset - shown / 2, bytes.length - shown));
  const parts = bytes.slice(from, from + shown).flatMap((byte, i) => [from + i === offset ? element("mark", "", byte) : byte, " "]);
  const rest = offset >= bytes.length ? element("span", "muted", `… byte ${offset} is not kept`) : from + shown < bytes.length && "…";
  const node = element("code", "", from > 0 && "… ", ...parts, rest);
  node.title = `byte ${offset} of ${hex}`;
  return node;
}

const violations = (rows) => table(rows, "No violation since the start.", [
  ["Client", (v) => [name(v.client_id), small(v.from === "broker" ? "sent by its broker" : v.address)]],
  ["Check", (v) => [element("code", "", v.check), small(v.spec)]],
  ["Frame", (v) => [evidence(v), small(v.detail)]],
  ["Action", (v) => [badge({ close: "bad", log: "muted" }[v.action] ?? "warn", v.action), v.would_be && small(`would ${v.would_be}`)]],
  ["Seen", (v) => [`${count(v.count)}×`, small(`${age(v.time)} ago`)], "number"],
]);

const offenders = (rows) => table(rows, "No one.", [
  ["Client", (o) => [name(o.client_id || o.address), small(o.last_finding, o.client_id && o.address && ` · ${o.address}`)]],
  ["Faults", (o) => [count(o.count), small(`${age(o.last)} ago`)], "number"],
]);

const upstreams = (rows) => table(rows, "None.", [
  ["Name", (u) => u.upstream],
  ["Address", (u) => [element("code", "", u.url), small(u.problem)]],
  ["Health", (u) => (u.checked ? badge(u.up ? "good" : "bad", u.up ? "up" : "down") : badge("muted", "not tried yet"))],
  ["For", (u) => u.checked && u.since && age(u.since), "number"],
]);

const linkBadge = (state, text = state) => badge({ up: "good", down: "bad" }[state] ?? "warn", text);

const sharedLinks = (rows) => table(rows, "None.", [
  ["Upstream", (l) => name(l.upstream)],
  ["State", (l) => [linkBadge(l.state), l.problem && badge("bad", "has a problem"), small(l.problem)]],
  ["Topics", (l) => l.topics.flatMap((topic, i) => [i > 0 && ", ", name(topic)])],
  ["Sessions", (l) => count(l.sessions), "number"],
  ["Connections", (l) => count(l.connections), "number"],
]);

function expiry(certificate) {
  const end = Date.parse(certificate.not_after);
  const share = (end - now) / (end - Date.parse(certificate.not_before));
  if (end <= now) return badge("bad", "expired");
  return badge(share < 0.2 && end - now < 14 * 86_400_000 ? "warn" : "good", `in ${duration(end - now)}`);
}

const certificates = (rows) => table(rows, "No listener has one.", [
  ["Names", (c) => name(c.names.join(", "))],
  ["Listener", (c) => c.listener],
  ["Kind", (c) => `${c.source}, ${c.key_type}`],
  ["Expires", expiry, "number"],
]);

export function showSessions(rows, empty) {
  const deepest = Math.max(1, ...rows.flatMap((s) => [s.to_device.messages, s.to_broker.messages]));
  const depth = (q) => [
    q.messages > 0 && Object.assign(element("meter"), { value: q.messages / deepest }),
    element("span", "depth", count(q.messages)),
  ];
  const oldest = (s) => Math.min(...[s.to_device.oldest, s.to_broker.oldest].filter(Boolean).map(Date.parse));
  show("sessions", table(rows, empty, [
    ["Client", (s) => name(s.client_id)],
    ["User", (s) => name(s.username)],
    ["Device", (s) => [
      badge({ connected: "good", damaged: "bad" }[s.device] ?? "muted", s.device === "away" ? `away ${age(s.away_since)}` : s.device),
      s.releasing && badge("warn", "releasing")]],
    ["Link", (s) => [
      s.link ? linkBadge(s.link, s.paused ? `paused: ${s.paused}` : s.link) : s.node && `on ${s.node} `,
      s.shared_link && badge("blue", "shared")]],
    ["To device", (s) => depth(s.to_device), "number"],
    ["To broker", (s) => depth(s.to_broker), "number"],
    ["Size", (s) => size(s.to_device.bytes + s.to_broker.bytes), "number"],
    ["Oldest", (s) => (oldest(s) < Infinity ? duration(now - oldest(s)) : "–"), "number"],
  ]));
}

// This view is the node at a glance.

import { idOf } from "./bytes.js";
import { chart, perSecond, withinMinute } from "./chart.js";
import { badge, byId, element, show, small, table } from "./dom.js";
import { age, ago, count, duration, fromNow, plural, size } from "./format.js";
import { linkBadge, offenderLink } from "./parts.js";
import { sessionTable } from "./sessions.js";
import { name, prose } from "./text.js";
import { violationTable } from "./violations.js";

const violationsShown = 5;
const rate = new Intl.NumberFormat("en-US", { maximumFractionDigits: 1 });

export const overview = {
  title: "Overview",
  show(status) {
    show("tiles", tiles(status));
    chart("traffic", status.history, perSecond, [
      { field: "client_publishes", tone: "blue", legend: ({ latest }) => `${rate.format(latest)}/s from clients` },
      { field: "broker_publishes", tone: "teal", legend: ({ latest }) => `${rate.format(latest)}/s from brokers` },
    ]);
    chart("faults", status.history, withinMinute, [
      { field: "violations", tone: "bad", legend: ({ total, minutes }) => `${plural(total, "violation")} in ${minutes} min` },
      { field: "refusals", tone: "warn", legend: ({ total, minutes }) => `${plural(total, "refusal")} in ${minutes} min` },
    ]);
    show("violations", violationTable(status.violations.slice(0, violationsShown), "There has been no violation since the node started."));
    show("offenders", offenders(status.offenders));
    show("sessions", sessionTable(status.deepest, "This node holds no session."));
    byId("sharing").hidden = !status.shared_links;
    show("shared", sharedLinks(status.shared_links ?? []));
    show("upstreams", upstreams(status.upstreams));
    show("certificates", certificates(status.certificates));
  },
};

function tiles(s) {
  const tile = (label, value, note, tone) =>
    element("div", "card", element("span", "muted", label), element("strong", tone, value), element("span", "muted", note));
  const queue = (label, q) => tile(label, count(q.messages), q.oldest ? `${size(q.bytes)} · oldest ${age(q.oldest)}` : "nothing waits");
  return [
    tile("Connected clients", count(s.relayed_connections + s.held_connections), `${count(s.relayed_connections)} relayed · ${count(s.held_connections)} held`),
    tile("Held sessions", count(s.sessions), `${count(s.sessions_away)} away · ${count(s.sessions_releasing)} releasing`),
    tile("Links up", count(s.links.up), `${count(s.links.down + s.links.restoring)} down · ${count(s.links.paused)} paused`, s.links.down ? "bad" : ""),
    queue("Queued to devices", s.to_device),
    queue("Queued to brokers", s.to_broker),
    tile("Store", size(s.store_used_bytes), s.store_free_bytes < 0 ? "in PostgreSQL" : `${size(s.store_free_bytes)} free`),
  ];
}

const offenders = (rows) => table(rows, (o) => idOf(o) || o.address, "No client has offended.", [
  ["Client", (o) => [o.client_id ? offenderLink(o) : name(o.address), small(o.last_finding, o.client_id && o.address && ` · ${o.address}`)], "lead"],
  ["Faults", (o) => [count(o.count), small(ago(o.last))], "number"],
]);

const upstreams = (rows) => table(rows, (u) => `${u.upstream} ${u.url}`, "There is no upstream.", [
  ["Upstream", (u) => [name(u.upstream), small(u.url), u.problem && small(prose(u.problem))], "lead"],
  ["Health", (u) => (u.checked ? badge(u.up ? "good" : "bad", u.up ? "up" : "down") : badge("muted", "not tried yet"))],
  ["For", (u) => u.checked && u.since && age(u.since), "number"],
]);

const sharedLinks = (rows) => table(rows, (l) => l.upstream, "There is no shared link.", [
  ["Upstream", (l) => name(l.upstream), "lead"],
  ["State", (l) => [linkBadge(l.state), l.problem && [" ", badge("bad", "has a problem"), small(prose(l.problem))]]],
  ["Topics", (l) => l.topics.map((topic, i) => [i > 0 && ", ", name(topic)]), "long"],
  ["Sessions", (l) => count(l.sessions), "number"],
  ["Connections", (l) => count(l.connections), "number"],
]);

function expiry(certificate) {
  const left = fromNow(certificate.not_after);
  const share = left / (Date.parse(certificate.not_after) - Date.parse(certificate.not_before));
  if (left <= 0) return badge("bad", "expired");
  return badge(share < 0.2 && left < 14 * 86_400_000 ? "warn" : "good", `in ${duration(left)}`);
}

const certificates = (rows) => table(rows, (c) => `${c.listener} ${c.key_type} ${c.names}`, "No listener has a certificate.", [
  ["Names", (c) => name(c.names.join(", ")), "lead"],
  ["Listener", (c) => c.listener],
  ["Kind", (c) => `${c.source}, ${c.key_type}`],
  ["Expires", expiry, "number"],
]);

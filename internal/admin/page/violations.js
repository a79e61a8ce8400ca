// This view searches the node's violations.

import { get } from "./api.js";
import { idOf } from "./bytes.js";
import { badge, element, empty, show, small, table } from "./dom.js";
import { ago, count } from "./format.js";
import { evidence, offenderLink } from "./parts.js";
import { name, prose } from "./text.js";

export const violations = {
  title: "Violations",
  interval: 2000,
  load: ({ q }, signal) => get("violations", { q }, signal),
  show: (found, { place }) => show("violation-list",
    violationTable(found.items, place.q ? "No violation matches." : "There has been no violation since the node started."),
    found.more && empty("There are older ones. Type more to narrow the search.")),
};

export const violationTable = (rows, whenEmpty) => table(rows, (v) => `${v.check} ${v.from} ${idOf(v) || v.address}`, whenEmpty, [
  ["Client", (v) => [offenderLink(v), small(v.from === "broker" ? "sent by its broker" : v.address)], "lead"],
  ["Check", (v) => [element("code", "check", v.check), small(v.spec)]],
  ["Frame", (v) => [
    evidence(v), small(prose(v.detail)),
    v.topic && small(v.packet ?? "Topic", v.packet ? " on " : " ", name(v.topic))], "long"],
  ["Action", (v) => [badge({ close: "bad", log: "muted" }[v.action] ?? "warn", v.action), v.would_be && small(`would ${v.would_be}`)]],
  ["Seen", (v) => [`${count(v.count)}×`, small(ago(v.time))], "number"],
]);

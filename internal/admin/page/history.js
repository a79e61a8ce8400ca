// This shows what happened to a client, and which of its messages were dropped.

import { addressOf } from "./address.js";
import { badge, element, empty, keyed, link, show, small } from "./dom.js";
import { clock, count, timeZone } from "./format.js";
import { evidence } from "./parts.js";
import { nodeName, prose, sentence } from "./text.js";

const tones = {
  connected: "good", admin: "blue", refused: "bad", violation: "bad", denied: "bad", banned: "bad",
  dropped: "warn", expired: "warn", dead_letter: "warn", link_ended: "warn", lost: "warn",
};

const isDrop = (e) => ["dropped", "expired", "dead_letter"].includes(e.event) || (e.event === "denied" && e.packet === "PUBLISH" && !e.would_be);

export function showHistory(id, { events, problem }, status) {
  const latestFirst = (events ?? []).toReversed();
  const drops = latestFirst.filter(isDrop);
  show("history-note", `latest first, time zone ${timeZone}`);
  show("client-history", timeline(latestFirst, problem ? sentence(problem) : "Nothing is recorded.", status));
  show("client-drops", timeline(drops, problem ? sentence(problem) : "No dropped message is recorded.", status),
    drops.some((e) => e.event === "dead_letter") && element("p", "pager", link(addressOf({ view: "dead-letters", id }), "Its dead letters")));
}

function timeline(events, whenEmpty, status) {
  if (!events.length) return empty(whenEmpty);
  return element("ol", "timeline", events.map((e) => keyed(`${e.time} ${e.event}`, element("li", "",
    element("time", "muted", clock(e.time)),
    element("span", "", badge(tones[e.event] ?? "muted", e.event.replace("_", " "))),
    element("div", "", prose(e.summary), evidence(e), particulars(e, status))))));
}

function particulars(e, status) {
  const parts = [
    e.count > 1 && `${count(e.count)} times${e.last ? `, until ${clock(e.last)}` : ""}`,
    status.shared_store && e.node && ["node ", nodeName(e.node)],
  ].filter(Boolean);
  return parts.length > 0 && small(parts.map((part, i) => [i > 0 && " · ", part]));
}

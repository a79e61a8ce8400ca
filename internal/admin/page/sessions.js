// This view lists the held sessions.

import { get } from "./api.js";
import { idOf } from "./bytes.js";
import { badge, element, show, table } from "./dom.js";
import { age, count, size } from "./format.js";
import { clientLink, linkState, pager, pageSize } from "./parts.js";
import { name } from "./text.js";

export const sessions = {
  title: "Sessions",
  interval: 5000,
  load: ({ after }, signal) => get("sessions", { after, limit: pageSize }, signal),
  show: (page, { place }) => show("session-list", sessionTable(page.items, "No session is held."), pager(place, page)),
};

export function sessionTable(rows, whenEmpty) {
  const deepest = Math.max(1, ...rows.flatMap((s) => [s.to_device.messages, s.to_broker.messages]));
  const depth = (q) => [
    q.messages > 0 && Object.assign(element("meter"), { value: q.messages / deepest, ariaHidden: "true" }),
    element("span", "depth", count(q.messages)),
  ];
  const oldest = (s) => [s.to_device.oldest, s.to_broker.oldest].filter(Boolean).sort((a, b) => Date.parse(a) - Date.parse(b))[0];
  return table(rows, idOf, whenEmpty, [
    ["Client", clientLink, "lead"],
    ["User", (s) => s.username && name(s.username)],
    ["Device", (s) => [
      badge({ connected: "good", damaged: "bad" }[s.device] ?? "muted", s.device === "away" ? `away ${age(s.away_since)}` : s.device),
      s.releasing && [" ", badge("warn", "releasing")]]],
    ["Link", linkState],
    ["To device", (s) => depth(s.to_device), "number"],
    ["To broker", (s) => depth(s.to_broker), "number"],
    ["Size", (s) => oldest(s) && size(s.to_device.bytes + s.to_broker.bytes), "number"],
    ["Oldest", (s) => oldest(s) && age(oldest(s)), "number"],
  ]);
}

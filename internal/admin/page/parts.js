// These are the pieces that several views share.

import { addressOf } from "./address.js";
import { idOf } from "./bytes.js";
import { badge, element, keyed, link, small } from "./dom.js";
import { name, nodeName } from "./text.js";

export function clientLink(item) {
  const id = idOf(item);
  if (!id) return element("span", "muted", "no client id");
  return link(addressOf({ view: "client", id }), name(id));
}

// offenderLink leads to a search if the list has only the start of a long id.
export function offenderLink(item) {
  const id = idOf(item);
  const isClipped = id.endsWith("…") && new Blob([id]).size > 250;
  return isClipped ? link(addressOf({ view: "clients", q: id.slice(0, -1) }), name(id)) : clientLink(item);
}

// mayBeClipped is for a client's id or user name. Only a connection or a session has them whole.
export const mayBeClipped = ({ here, session }, text) => text.endsWith("…") && !here && (!session || session.device === "ended");

// evidence shows the bytes around the faulty one, which may lie past those that were kept.
export function evidence({ evidence: hex = "", offset = 0 }) {
  const bytes = hex.match(/../g) ?? [];
  if (!bytes.length) return null;
  const shown = 12;
  const from = Math.max(0, Math.min(offset - shown / 2, bytes.length - shown));
  const parts = bytes.slice(from, from + shown).map((byte, i) => [from + i === offset ? element("mark", "", byte) : byte, " "]);
  return element("div", "evidence", element("code", "", from > 0 && "… ", parts, from + shown < bytes.length && "… "),
    element("span", "muted", offset < bytes.length ? `byte ${offset}` : `byte ${offset}, which is not kept`));
}

const pauses = {
  blocked: "It waits until the block is lifted and the device logs in.",
  credentials: "It waits for the device to log in again.",
  evicted: "The broker kept evicting it.",
  dead_letters: "The broker turned away too many messages.",
  store_full: "The store is full.",
  no_upstream: "Its upstream is not in the config.",
  shed: "It was closed to make room for a client.",
  shared_filter: "The device is away and has a $share filter.",
};

export const linkBadge = (state, text = state) => badge({ up: "good", down: "bad" }[state] ?? "warn", text);

export function linkState(session) {
  const { link: state, paused, node } = session;
  const own = paused === "blocked" ? badge("bad", "blocked") : state && linkBadge(state, paused ? `paused: ${paused.replace("_", " ")}` : state);
  return [own || (node && ["on node ", nodeName(node)]), session.shared_link && [" ", badge("blue", "shared")], pauses[paused] && small(pauses[paused])];
}

export const stateBadges = (client) => [
  badge(client.state === "connected" ? "good" : "muted", client.state === "gone" ? "not connected" : client.state),
  client.blocked && [" ", badge("bad", "blocked")],
];

// pager leaves the way to the previous page to the back button, since a cursor only leads on.
export const pager = (place, page) => (place.after || page.next) && element("p", "pager",
  place.after && keyed("first", link(addressOf({ ...place, after: "" }), "First page")),
  page.next && keyed("next", link(addressOf({ ...place, after: page.next }), "Next page")));

export const pageSize = 25;

// This view lists the dead letters.

import { addressOf } from "./address.js";
import { get, onlyId } from "./api.js";
import { exact } from "./bytes.js";
import { letterButtons } from "./changes.js";
import { element, link, show, small, table } from "./dom.js";
import { clock, size } from "./format.js";
import { clientLink, pager, pageSize } from "./parts.js";
import { name } from "./text.js";

export const deadLetters = {
  title: "Dead letters",
  interval: 5000,
  load: ({ id, after }, signal) => get("dead-letters", { match: id && onlyId(id), after, limit: pageSize }, signal),
  show(page, { place, mayChange }) {
    show("letter-scope", place.id && ["of ", name(place.id), " · ", link(addressOf({ view: place.view }), "show all")]);
    show("letter-actions", mayChange && page.items.length > 1 && letterButtons(page.items, ` these ${page.items.length}`));
    show("letter-list",
      table(page.items, (l) => l.id, page.next ? "There is none so far, but there are more pages." : "There is no dead letter.", [
        ["Client", (l) => [clientLink(l), small(`letter ${l.id}`)], "lead"],
        ["Topic", (l) => [name(exact(l, "topic")), small(`QoS ${l.qos} · ${size(l.size)}`, l.retain && " · retained")], "long"],
        ["Cause", (l) => [element("code", "check", l.cause), l.reason_code && small(`reason code 0x${l.reason_code.toString(16)}`)]],
        ["Set aside", (l) => l.cause !== "damaged" && clock(l.time)],
        mayChange && ["Change", (l) => letterButtons([l]), "actions"],
      ]),
      pager(place, page));
  },
};

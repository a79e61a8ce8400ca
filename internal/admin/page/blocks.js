// This view lists who is kept out.

import { get } from "./api.js";
import { exact } from "./bytes.js";
import { blockKinds, unbanButton, unblockButton } from "./changes.js";
import { show, table } from "./dom.js";
import { clock, duration, fromNow } from "./format.js";
import { clientLink, pager, pageSize } from "./parts.js";
import { name, prose } from "./text.js";

const offences = { violations: "repeated violations", failed_logins: "repeated failed logins" };

export const blocks = {
  title: "Blocks",
  interval: 5000,
  load: ({ after }, signal) => get("blocks", { after, limit: pageSize }, signal),
  show: (page, { place, mayChange }) => show("block-list",
    table(page.items.map((b) => ({ ...b, value: exact(b, "value") })), (b) => `${b.kind} ${b.value}`, "Nothing is blocked.", [
      ["Blocked", (b) => (b.kind === "client_id" ? clientLink({ client_id: b.value }) : name(b.value)), "lead"],
      ["Kind", (b) => blockKinds[b.kind]],
      ["Since", (b) => b.since && clock(b.since)],
      ["Note", (b) => prose(b.note), "long"],
      mayChange && ["Change", (b) => unblockButton(b, "Lift"), "actions"],
    ]),
    pager(place, page)),
};

export const bans = {
  title: "Bans",
  interval: 5000,
  load: ({ after }, signal) => get("bans", { after, limit: pageSize }, signal),
  show: (page, { place, mayChange }) => show("ban-list",
    table(page.items, (b) => b.network, "No address is banned.", [
      ["Address", (b) => name(b.network), "lead"],
      ["For", (b) => offences[b.offence] ?? b.offence],
      ["Since", (b) => clock(b.since)],
      ["Ends", (b) => `in ${duration(fromNow(b.until))}`],
      mayChange && ["Change", unbanButton, "actions"],
    ]),
    pager(place, page)),
};

// This view searches for clients.

import { get } from "./api.js";
import { idOf } from "./bytes.js";
import { empty, show, table } from "./dom.js";
import { ago, plural } from "./format.js";
import { clientLink, stateBadges } from "./parts.js";
import { name, nodeName } from "./text.js";

export const clients = {
  title: "Clients",
  // A search may read every session in the store.
  interval: 10_000,
  load: ({ q }, signal) => get("clients/search", { q }, signal),
  show({ items, more }, { place, status }) {
    show("client-count", more ? `the first ${plural(items.length, "client")}` : plural(items.length, "client"), place.q && [" for ", name(place.q.trim())]);
    show("client-list",
      table(items, idOf, place.q ? "No client id matches. Try a shorter part of it, or put * for what you do not know." : "No client has connected yet.", [
        ["Client", clientLink, "lead"],
        ["State", stateBadges],
        ["Served as", (c) => c.path],
        ["User", (c) => c.username && name(c.username)],
        status.shared_store && ["Node", (c) => c.node && nodeName(c.node)],
        ["Address", (c) => c.remote],
        ["Last seen", (c) => (c.state === "connected" ? "now" : c.last_seen && ago(c.last_seen)), "number"],
      ]),
      more && empty("There are more. Type more of the client id to narrow the search."));
  },
};

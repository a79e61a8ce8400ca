// This is the top of every view: the node's state, and whatever is wrong.

import { addressOf } from "./address.js";
import { badge, byId, element, keyed, link, show } from "./dom.js";
import { age, ago, clock, count, plural } from "./format.js";
import { clientLink } from "./parts.js";
import { name, nodeName, sentence } from "./text.js";

let lastUpdate;

const banner = (key, tone, ...children) => keyed(key, element("div", `banner ${tone}`, children));

export function showHealth(status) {
  lastUpdate = Date.now();
  document.body.classList.remove("stale");
  show("badges",
    status.problem ? badge("bad", "not ready") : badge(status.warnings ? "warn" : "good", status.warnings ? "ready, with warnings" : "ready"),
    badge(status.mode === "enforce" ? "blue" : "warn", status.mode),
    badge("muted", `hold: ${status.hold}`));
  show("node", status.shared_store && ["node ", nodeName(status.node), " · "], `up ${age(status.started)} · updated ${clock(lastUpdate)}`);
  show("problem", status.problem && banner("not ready", "bad", element("strong", "", "This node is not ready. "), sentence(status.problem)));
  show("warnings", warnings(status), dropped(status), stranded(status));
}

export function showLostContact(why) {
  document.body.classList.add("stale");
  show("badges", badge("bad", "no contact"));
  show("problem", banner("no contact", "bad", element("strong", "", "No contact with the node. "), sentence(why),
    lastUpdate && ` What you see is from the last update, at ${clock(lastUpdate)}.`, " The page keeps trying."));
}

export function showLoggedOut(why) {
  lastUpdate = undefined;
  document.body.classList.remove("stale");
  for (const id of ["badges", "node", "warnings"]) show(id);
  show("problem", why && banner("logged out", "bad", why));
}

function warnings({ warnings = [] }) {
  const isOutage = (text) => text.startsWith("the broker ");
  return [
    warnings.filter(isOutage).map((text) => banner("outage", "bad", sentence(text))),
    warnings.filter((text) => !isOutage(text)).map((text) => banner("warning", "warn", sentence(text))),
  ];
}

const hour = 3600e3;

// The count begins anew with the node.
const dropped = ({ dropped, started, time }) => dropped && banner("dropped", "warn",
  element("strong", "", `${plural(dropped.messages, "message")} dropped ${new Date(time) - new Date(started) < hour ? "since the node started" : "in the last hour"}`),
  `, the latest ${ago(dropped.last)}. That includes expired messages and `, link(addressOf({ view: "dead-letters" }), "dead letters"), ".");

function stranded({ stranded }) {
  const rest = stranded.count - stranded.first.length;
  return stranded.count > 0 && banner("stranded", "warn", "Sessions without an upstream:", element("ul", "",
    stranded.first.map((s) => element("li", "", clientLink(s), " of upstream ", name(s.upstream))),
    rest > 0 && element("li", "", `and ${count(rest)} more`)));
}

// showFailure says why the present view has nothing newer, while the node itself may be well.
export function showFailure(error) {
  show("failure", error && banner("failure", "bad", element("strong", "", "This view cannot be loaded. "), sentence(error.message)));
  byId("board").classList.toggle("stale", Boolean(error));
}

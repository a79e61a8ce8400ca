// This starts the console, and keeps the node's status and the present view fresh.
//
// A view has a title and show(answer, context). It may have load(place, signal) with an interval, and leave().
// The context is {place, status, mayChange}.

import { currentPlace, searchIn } from "./address.js";
import { get, token } from "./api.js";
import { bans, blocks } from "./blocks.js";
import { client } from "./client.js";
import { clients } from "./clients.js";
import { dismissChange } from "./confirm.js";
import { byId } from "./dom.js";
import { setNodeTime } from "./format.js";
import { deadLetters } from "./letters.js";
import { overview } from "./overview.js";
import { Poll } from "./poll.js";
import { sessions } from "./sessions.js";
import { showFailure, showHealth, showLoggedOut, showLostContact } from "./trouble.js";
import { violations } from "./violations.js";

const views = new Map(Object.entries({ overview, clients, client, sessions, violations, blocks, bans, "dead-letters": deadLetters }));
const statusInterval = 2000;
// A frozen node accepts a request and never answers, so silence counts as lost contact too.
const silenceLimit = 5000;

const statusPoll = new Poll();
const viewPoll = new Poll();
let place = {};
let status;
let access;

const view = () => views.get(place.view);
const context = () => ({ place, status, mayChange: !access.read_only });

function setLoggedIn(loggedIn) {
  byId("login").hidden = loggedIn;
  for (const id of ["board", "bar", "logout"]) byId(id).hidden = !loggedIn;
}

function clearView() {
  view()?.leave?.();
  dismissChange();
  showFailure();
  for (const part of document.querySelectorAll(".live")) part.replaceChildren();
}

function logOut(why) {
  statusPoll.stop();
  viewPoll.stop();
  token.forget();
  status = access = undefined;
  clearView();
  setLoggedIn(false);
  showLoggedOut(why);
  byId("token").focus();
}

async function loadStatus(signal) {
  const silence = setTimeout(showLostContact, silenceLimit, `it has not answered for ${silenceLimit / 1000} seconds`);
  try {
    return { access: access ?? await get("access", {}, signal), status: await get("status", {}, signal) };
  } finally {
    clearTimeout(silence);
  }
}

function showStatus(answer) {
  const isFirst = !access;
  ({ status, access } = answer);
  setNodeTime(status.time);
  setLoggedIn(true);
  showHealth(status);
  byId("read-only").hidden = !access.read_only;
  if (isFirst || !view().load) refreshView();
}

function refreshStatus() {
  statusPoll.start({
    interval: statusInterval, load: loadStatus, show: showStatus,
    fail: (error) => (error.status === 401 ? logOut("That token is not accepted.") : showLostContact(error.message)),
  });
}

// refreshView asks apart from the status, since the store may be away while the node still answers.
function refreshView() {
  viewPoll.stop();
  if (!access) return;
  const { load, show, interval } = view();
  if (!load) return show(status, context());
  viewPoll.start({
    interval, load: (signal) => load(place, signal), fail: showFailure,
    show(answer) {
      showFailure();
      show(answer, context());
    },
  });
}

// followAddress reports whether the address leads to another view or another client.
function followAddress() {
  const next = currentPlace();
  if (!views.has(next.view)) next.view = "overview";
  if (next.view === "client" && !next.id) next.view = "clients";
  const hasMoved = next.view !== place.view || next.id !== place.id;
  if (hasMoved) clearView();
  place = next;
  document.title = `${view().title} · mqttwall`;
  for (const section of document.querySelectorAll(".view")) section.hidden = section.id !== `view-${place.view}`;
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.textContent === (view().tab ?? view().title) ? "page" : null;
  refreshView();
  return hasMoved;
}

function logIn() {
  access = undefined;
  viewPoll.stop();
  clearView();
  if (token.get()) refreshStatus();
  else logOut();
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set(byId("token").value.trim());
  byId("token").value = "";
  logIn();
});
byId("logout").addEventListener("click", () => logOut());
addEventListener("hashchange", () => {
  const earlierToken = token.get();
  if (followAddress()) {
    scrollTo(0, 0);
    byId("board").focus({ preventScroll: true });
  }
  if (token.get() !== earlierToken) logIn();
});
addEventListener("searched", followAddress);
addEventListener("changed", refreshView);
// The charts are drawn for their width.
addEventListener("resize", () => view() === overview && refreshView());
byId("unloaded").remove();
searchIn(byId("client-search"), "clients");
searchIn(byId("violation-search"), "violations");
followAddress();
logIn();

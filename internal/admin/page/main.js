import { showSessions, showStatus } from "./panels.js";

const refreshInterval = 2000;
const typingPause = 250;
const pageSize = 25;
const tokenKey = "mqttwall.token";
const byId = (id) => document.getElementById(id);

// cursors has where each page so far begins; it is empty while the deepest sessions are shown.
let cursors = [];
let nextCursor = "";
// round numbers the refreshes, so that a slow answer never replaces a newer one.
let round = 0;
let timer;

class Unauthorized extends Error {}

async function get(path, params = {}) {
  const token = sessionStorage.getItem(tokenKey);
  if (!/^[!-~]+$/.test(token)) throw new Unauthorized();
  const response = await fetch(`api/v1/${path}?${new URLSearchParams(params)}`, {
    headers: { Authorization: `Bearer ${token}` },
    signal: AbortSignal.timeout(30_000),
  });
  if (response.status === 401) throw new Unauthorized();
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

function setProblem(text) {
  byId("problem").hidden = !text;
  byId("problem").textContent = text ?? "";
}

function setLoggedIn(loggedIn) {
  byId("login").hidden = loggedIn;
  byId("board").hidden = byId("logout").hidden = !loggedIn;
}

function askForToken(why) {
  round++;
  clearTimeout(timer);
  sessionStorage.removeItem(tokenKey);
  setLoggedIn(false);
  setProblem(why);
  byId("badges").replaceChildren();
  byId("node").replaceChildren();
  byId("token").focus();
}

function sessionPage() {
  const match = `*${byId("filter").value.replace(/[\\*]/g, "\\$&")}*`;
  return cursors.length ? get("sessions", { match, limit: pageSize, after: cursors.at(-1) }) : null;
}

function showSessionPage(status, page) {
  nextCursor = page?.next ?? "";
  byId("scope").textContent = page ? `page ${cursors.length}` : `deepest queues${status.shared_store ? " on this node" : ""}`;
  byId("deepest").setAttribute("aria-pressed", !page);
  byId("all").setAttribute("aria-pressed", Boolean(page));
  byId("previous").disabled = cursors.length < 2;
  byId("next").disabled = !nextCursor;
  if (!page) showSessions(status.deepest, "No session is held.");
  else showSessions(page.items, nextCursor ? "No match so far; there are more pages." : "No match.");
}

async function refresh() {
  if (!sessionStorage.getItem(tokenKey)) return;
  const mine = ++round;
  clearTimeout(timer);
  // The store may be away while the node still has a status to show.
  const [status, page] = await Promise.allSettled([get("status"), sessionPage()]);
  if (mine !== round) return;
  if (status.reason instanceof Unauthorized) return askForToken("That token is not accepted.");
  if (!document.hidden) timer = setTimeout(refresh, refreshInterval);
  byId("board").classList.toggle("stale", !status.value);
  if (!status.value) return setProblem(`No answer from mqttwall (${status.reason.message}). Trying again.`);
  setLoggedIn(true);
  setProblem(status.value.problem);
  showStatus(status.value);
  if (page.reason) showSessions([], page.reason.message);
  else showSessionPage(status.value, page.value);
}

function turnTo(pages, delay = 0) {
  cursors = pages;
  nextCursor = "";
  round++;
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

// start takes a token from the fragment, and out of the address bar.
function start() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    sessionStorage.setItem(tokenKey, token);
    history.replaceState(null, "", location.pathname);
  }
  if (sessionStorage.getItem(tokenKey)) refresh();
  else askForToken();
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem(tokenKey, byId("token").value.trim());
  byId("token").value = "";
  refresh();
});
byId("logout").addEventListener("click", () => askForToken());
byId("filter").addEventListener("input", () => turnTo([""], typingPause));
byId("all").addEventListener("click", () => turnTo([""]));
byId("next").addEventListener("click", () => nextCursor && turnTo([...cursors, nextCursor]));
byId("previous").addEventListener("click", () => turnTo(cursors.slice(0, Math.max(cursors.length - 1, 1))));
byId("deepest").addEventListener("click", () => {
  byId("filter").value = "";
  turnTo([]);
});
document.addEventListener("visibilitychange", refresh);
addEventListener("hashchange", start);
start();

// This follows one client's packets as they pass.

import { onlyId, Refusal, stream } from "./api.js";
import { badge, byId, element, show } from "./dom.js";
import { preciseClock } from "./format.js";
import { prose, sentence } from "./text.js";

const maxLines = 500;
// The node sends a sign of life every five seconds.
const silenceLimit = 12_000;

const log = byId("trace-log");
const toggle = byId("trace-toggle");
const payloads = byId("trace-payloads");

let offer;
let running;

// offerTrace takes {id, mayChange, obstacle, caveat}, of which the last two are text for the reader.
export function offerTrace(next) {
  offer = next;
  showControls();
}

export function leaveTrace() {
  offer = undefined;
  stop();
  payloads.checked = false;
  log.replaceChildren();
}

function showControls() {
  toggle.textContent = running ? "Stop trace" : "Start trace";
  toggle.disabled = !running && (!offer || Boolean(offer.obstacle));
  payloads.disabled = Boolean(running) || toggle.disabled;
  payloads.parentElement.hidden = !offer?.mayChange;
  show("trace-note", offer?.obstacle || [
    `Starting a trace is audited. It keeps the last ${maxLines} lines, and stops when you leave this view. `,
    offer?.mayChange === false && "Payloads need the admin token. ", offer?.caveat]);
}

function stop(...why) {
  running?.abort();
  running = undefined;
  show("trace-state", why);
  showControls();
}

async function start() {
  running = new AbortController();
  const { signal } = running;
  const end = (...why) => signal.aborted || stop(element("span", "bad", why));
  const watch = () => setTimeout(end, silenceLimit, "The trace has stopped, because the node went silent.");
  let silence = watch();
  log.replaceChildren();
  show("trace-state", "Starting.");
  showControls();
  try {
    for await (const lines of stream("trace", { client_id: onlyId(offer.id), payloads: payloads.checked }, signal)) {
      if (signal.aborted) return;
      clearTimeout(silence);
      silence = watch();
      show("trace-state", element("span", "good", "Tracing."));
      append(lines.filter((line) => line.event !== "alive"));
    }
    end("The node has ended the trace.");
  } catch (error) {
    end(error instanceof Refusal ? sentence(error.message) : "The trace has stopped, because its connection broke.");
  } finally {
    clearTimeout(silence);
  }
}

// append follows the end, unless the reader has scrolled back.
function append(lines) {
  const isAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
  log.append(...lines.slice(-maxLines).map(lineOf));
  while (log.childElementCount > maxLines) log.firstElementChild.remove();
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

const lineOf = (line) => element("div", { audit: "warn", lost: "warn", started: "muted" }[line.event],
  element("time", "muted", preciseClock(line.time)),
  element("span", "way muted", line.from && line.to && `${line.from} → ${line.to}`),
  element("span", "", prose(line.summary), line.event === "packet" && line.verdict && line.verdict !== "valid" && [" ", badge("warn", line.verdict)]));

toggle.addEventListener("click", () => (running ? stop("Stopped.") : start()));
addEventListener("pagehide", () => running && stop("Stopped."));

// This spells numbers and times.

export const count = (n) => n.toLocaleString("en-US");
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  const value = bytes / 1024 ** power;
  return `${value.toFixed(power && value < 10 ? 1 : 0)} ${units[power]}`;
}

export function duration(milliseconds) {
  const seconds = Math.max(milliseconds, 0) / 1000;
  for (const [length, unit] of [[86400, "d"], [3600, "h"], [60, "min"]]) {
    if (seconds >= 2 * length) return `${Math.floor(seconds / length)} ${unit}`;
  }
  return `${Math.floor(seconds)} s`;
}

// Ages go by the node's clock, which the reader's may not match.
let nodeTime = 0;
export const setNodeTime = (time) => { nodeTime = Date.parse(time); };
export const fromNow = (time) => Date.parse(time) - nodeTime;
export const age = (time) => duration(-fromNow(time));
export const ago = (time) => `${age(time)} ago`;

const timeOfDay = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const day = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" });
export const timeZone = timeOfDay.resolvedOptions().timeZone;

// clock gives a time in the reader's zone, with its date unless that is today.
export function clock(time) {
  const date = new Date(time);
  return day.format(date) === day.format() ? timeOfDay.format(date) : `${day.format(date)}, ${timeOfDay.format(date)}`;
}

export const preciseClock = (time) => `${timeOfDay.format(new Date(time))}.${String(new Date(time).getMilliseconds()).padStart(3, "0")}`;

// This draws the node's last hour.

import { byId, element, show } from "./dom.js";

const height = 150;
const margin = { top: 8, right: 4, bottom: 20, left: 40 };
const minute = 60_000;
const sampleInterval = 10_000;
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

// perSecond turns totals into rates. The last sample may follow its
// neighbour by a moment, so it is measured against the one before that.
export function perSecond(history, field) {
  const points = history.slice(1).map((sample, i) => {
    const earlier = history[i === history.length - 2 ? Math.max(i - 1, 0) : i];
    const time = Date.parse(sample.time);
    const elapsed = Math.max(time - Date.parse(earlier.time), sampleInterval);
    return { time, value: ((sample[field] - earlier[field]) * 1000) / elapsed };
  });
  return [{ time: Date.parse(history[0].time), value: points[0].value }, ...points];
}

const latestAt = (history, time) => history.findLast((sample) => Date.parse(sample.time) <= time) ?? history[0];

// withinMinute counts what happened in the minute before each sample. A rate would make six of one rare event.
export const withinMinute = (history, field) => history.map((sample) => {
  const time = Date.parse(sample.time);
  return { time, value: sample[field] - latestAt(history, time - minute + sampleInterval / 2)[field] };
});

function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [2, 4, 6, 8, 10].map((step) => step * power).find((top) => top >= value);
}

function axes(x, y, top, end, minutes) {
  const parts = [];
  for (const value of [0, top / 2, top]) {
    parts.push(shape("line", { class: "grid", x1: margin.left, x2: x(end), y1: y(value), y2: y(value) }));
    parts.push(shape("text", { x: margin.left - 7, y: y(value) + 4, "text-anchor": "end" }, compact.format(value)));
  }
  for (let i = 0; i <= 3; i++) {
    const back = (minutes * i) / 3;
    const anchor = ["end", "middle", "middle", "start"][i];
    parts.push(shape("text", { x: x(end - back * minute), y: height - 4, "text-anchor": anchor }, i ? `−${back} min` : "now"));
  }
  return parts;
}

// chart draws series of {field, tone, legend}. Its span grows with the node's age, up to the hour.
export function chart(id, history, measure, series) {
  const width = byId(id).clientWidth;
  const end = Date.parse(history.at(-1).time);
  const minutes = [3, 6, 15, 30].find((span) => span * minute >= end - Date.parse(history[0].time)) ?? 60;
  const start = end - minutes * minute;
  const lines = series.map((s) => ({ ...s, points: measure(history, s.field).filter((p) => p.time >= start) }));
  const top = ceiling(Math.max(...lines.flatMap((line) => line.points.map((p) => p.value))));
  const x = (time) => Math.round(margin.left + ((time - start) / (end - start)) * (width - margin.left - margin.right));
  const y = (value) => Math.round(margin.top + (1 - value / top) * (height - margin.top - margin.bottom));

  const curves = lines.map(({ tone, points }) => {
    const path = points.map((p) => `${x(p.time)},${y(p.value)}`).join(" ");
    return shape("g", { class: tone },
      shape("polygon", { class: "area", points: `${x(points[0].time)},${y(0)} ${path} ${x(end)},${y(0)}` }),
      shape("polyline", { class: "curve", points: path }));
  });
  const legend = lines.map(({ field, tone, points, legend: describe }) => element("span", tone,
    describe({ latest: points.at(-1).value, total: history.at(-1)[field] - latestAt(history, start)[field], minutes })));
  const label = `The last ${minutes} minutes: ${legend.map((entry) => entry.textContent).join(", ")}`;
  show(id,
    shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label }, ...axes(x, y, top, end, minutes), ...curves),
    element("div", "legend", ...legend));
}

// This calls the node. Its addresses are relative, so that the page works under any path.

import { toQuery } from "./bytes.js";

// Consoles under different paths of one host each have a token of their own.
const tokenKey = `mqttwall.token ${location.pathname}`;
const patience = 15_000;

export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  set: (value) => sessionStorage.setItem(tokenKey, value),
  forget: () => sessionStorage.removeItem(tokenKey),
};

// Refusal is an answer of the node itself, unlike the failure of a network or of a proxy.
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function open(path, options) {
  if (!/^[!-~]+$/.test(token.get() ?? "")) throw new Refusal(401, "that is not a token");
  const response = await fetch(`api/v1/${path}`, { ...options, headers: { ...options.headers, Authorization: `Bearer ${token.get()}` } })
    .catch((error) => { throw new Error(error.name === "TimeoutError" ? "the node did not answer in time" : "the node cannot be reached"); });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw error ? new Refusal(response.status, error) : new Error(`a proxy answered with status ${response.status}`);
}

export async function get(path, params = {}, leaving = new AbortController().signal) {
  const response = await open(`${path}?${toQuery(params)}`, { signal: AbortSignal.any([leaving, AbortSignal.timeout(patience)]) });
  return response.json();
}

export async function post(path, params) {
  const response = await open(path, {
    method: "POST", body: toQuery(params), headers: { "Content-Type": "application/x-www-form-urlencoded" }, signal: AbortSignal.timeout(4 * patience),
  });
  return response.json();
}

// stream yields the JSON lines of an endless answer, as many at a time as have come.
export async function* stream(path, params, signal) {
  const response = await open(`${path}?${toQuery(params)}`, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop();
    yield lines.filter(Boolean).map((line) => JSON.parse(line));
  }
}

// onlyId is the pattern that matches one client id and no other.
export const onlyId = (id) => id.replace(/[\\*]/g, "\\$&");

// A client id need not be UTF-8. Each byte that is not stands in a string as a lone surrogate,
// from U+DC80 up, which no valid text has.

const strayBase = 0xdc00;
const validSequence = /[\xc2-\xdf][\x80-\xbf]|\xe0[\xa0-\xbf][\x80-\xbf]|[\xe1-\xec\xee\xef][\x80-\xbf]{2}|\xed[\x80-\x9f][\x80-\xbf]|\xf0[\x90-\xbf][\x80-\xbf]{2}|[\xf1-\xf3][\x80-\xbf]{3}|\xf4[\x80-\x8f][\x80-\xbf]{2}/;
const beyondASCII = new RegExp(`(${validSequence.source})|[\\x80-\\xff]`, "g");
const utf8 = new TextDecoder("utf-8", { ignoreBOM: true });

// fromBytes takes a string with one byte in each character.
const fromBytes = (bytes) => bytes.replace(beyondASCII, (match, valid) =>
  (valid ? utf8.decode(Uint8Array.from(match, (byte) => byte.charCodeAt(0))) : String.fromCharCode(strayBase + match.charCodeAt(0))));

// strayByte gives the two hex digits of a character that stands for a byte.
export const strayByte = (character) => /^[\udc80-\udcff]$/u.test(character) && (character.charCodeAt(0) - strayBase).toString(16);

// exact reads a field that the API also gives in base64 if JSON cannot carry it.
export function exact(item, field) {
  const base64 = item[`${field}_base64`];
  return base64 ? fromBytes(atob(base64)) : item[field] ?? "";
}

export const idOf = (item) => exact(item, "client_id");

const encode = (text) => String(text).replace(/\p{Cs}|\P{Cs}+/gu, (part) =>
  (/\p{Cs}/u.test(part) ? `%${strayByte(part) || "3f"}` : encodeURIComponent(part)));

const decode = (text) => text.replace(/(%[0-9a-f]{2})+/gi, (run) =>
  fromBytes(run.replace(/%(..)/g, (_, hex) => String.fromCharCode(parseInt(hex, 16)))));

// toQuery repeats a parameter whose value is a list, and leaves out an empty one.
export const toQuery = (params) => Object.entries(params)
  .flatMap(([key, values]) => [values].flat().filter(Boolean).map((value) => `${key}=${encode(value)}`)).join("&");

export const fromQuery = (query) => Object.fromEntries(query.split("&").filter(Boolean).map((pair) => {
  const [key, ...value] = pair.split("=");
  return [key, decode(value.join("="))];
}));

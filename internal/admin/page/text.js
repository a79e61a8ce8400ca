// This shows text that a stranger chose.

import { strayByte } from "./bytes.js";
import { element } from "./dom.js";
import { count } from "./format.js";

// Control characters, direction overrides, odd spaces and other invisible ones would let a name pass for another.
const invisible = /((?! )[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]|^ | $)/u;
// A name that is not in Unicode's normal form looks exactly like the one that is.
const notPlain = /([^ -~]|^ | $)/u;

function escape(character) {
  const byte = strayByte(character);
  return element("span", "escape", byte ? `\\x${byte}` : `\\u{${character.codePointAt(0).toString(16)}}`);
}

const visible = (text, escaped) => text.split(escaped).map((part, i) => (i % 2 ? escape(part) : part));

// shortened keeps both ends, since the names of a fleet often differ only in the last digits.
function shortened(text, limit, escaped = invisible) {
  const characters = text.length > limit ? [...text] : [];
  if (characters.length <= limit) return visible(text, escaped);
  const kept = Math.floor(limit * 0.4);
  return [
    visible(characters.slice(0, kept).join(""), escaped),
    element("span", "escape", `… ${count(characters.length - 2 * kept)} more …`),
    visible(characters.slice(-kept).join(""), escaped),
  ];
}

export const longName = 200;

// name shows a client id, a user name or a topic.
export function name(text, limit = longName) {
  if (!text) return element("span", "muted", "–");
  return element("bdi", "name", shortened(text, limit, text === text.normalize() ? invisible : notPlain));
}

// nodeName leaves out the suffix that tells one run of a node from the next.
export const nodeName = (node) => name(node.replace(/#\w+$/, ""));

// prose shows a sentence of the node's, which may quote a name.
export const prose = (text) => text && element("span", "prose", shortened(text.trim(), 2000));

// sentence makes one of an error or a warning, which the node gives in lower case and without a stop.
export const sentence = (text) => prose(text.replace(/^(?!mqttwall)./, (first) => first.toUpperCase()).replace(/[^.]$/, "$&."));

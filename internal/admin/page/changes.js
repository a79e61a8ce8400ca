// These are the buttons for what an operator can change, each with the words that confirm it.

import { idOf } from "./bytes.js";
import { confirmChange } from "./confirm.js";
import { button, element, small } from "./dom.js";
import { plural } from "./format.js";
import { mayBeClipped } from "./parts.js";
import { name } from "./text.js";

export const blockKinds = { client_id: "client id", username: "user name", certificate: "certificate" };

export const kickButton = (id) => button("Kick", () => confirmChange({
  question: ["Kick ", name(id), "?"],
  effect: "This ends its connection. Its will is published, and it may connect again at once.",
  verb: "Kick", path: "clients/kick", params: () => ({ client_id: id }),
  done: () => ["Kicked ", name(id), "."],
}));

export const blockButton = (client) => button("Block", () => {
  const values = { client_id: idOf(client), username: client.username, certificate: client.certificate_fingerprint };
  const choices = Object.keys(blockKinds).filter((kind) => values[kind]).map((kind, i) => element("label", "",
    Object.assign(element("input"), { type: "radio", name: "kind", value: kind, checked: i === 0 }),
    element("span", "", i ? `Every client with the ${blockKinds[kind]} ` : "The client id ", name(values[kind]),
      mayBeClipped(client, values[kind]) && small(element("strong", "warn", "This may be only the start of the name. If so, the block misses the client.")))));
  const kinds = element("fieldset", "", element("legend", "", "What to block"), choices);
  const note = Object.assign(element("input"), { name: "note", maxLength: 200, autocomplete: "off" });
  confirmChange({
    question: ["Block ", name(idOf(client)), "?"],
    effect: "This ends its connection and its link, discards its will, and keeps it out until the block is lifted. Its queues stay.",
    fields: [kinds, element("label", "field", "Note, if you like", note)],
    verb: "Block", path: "blocks/add",
    params() {
      const kind = kinds.querySelector(":checked").value;
      return { kind, value: values[kind], note: note.value };
    },
    done: ({ kind, value }) => [`Blocked the ${blockKinds[kind]} `, name(value), "."],
  });
}, "danger");

export const unblockButton = ({ kind, value }, label) => button(label, () => confirmChange({
  question: [`Lift the block on the ${blockKinds[kind]} `, name(value), "?"],
  effect: `Any client with this ${blockKinds[kind]} may connect again, unless another block matches it.`,
  verb: "Lift the block", path: "blocks/lift", params: () => ({ kind, value }),
  done: () => ["Lifted the block on ", name(value), "."],
}));

export const unbanButton = ({ network }) => button("Lift", () => confirmChange({
  question: `Lift the ban on ${network}?`,
  effect: "Clients at this address may connect to this node again.",
  verb: "Lift the ban", path: "bans/lift", params: () => ({ address: network }),
  done: () => `Lifted the ban on ${network}.`,
}));

export function letterButtons(letters, suffix = "") {
  const amount = plural(letters.length, "dead letter");
  const which = letters.length > 1 ? amount : ["the message of ", name(idOf(letters[0])), " on ", name(letters[0].topic)];
  const params = () => ({ id: letters.map((letter) => letter.id) });
  return [
    button(`Retry${suffix}`, () => confirmChange({
      question: ["Retry ", which, "?"],
      effect: "A retried message joins the end of its client's queue toward the broker. If the broker refuses it again, it comes back here.",
      verb: "Retry", path: "dead-letters/retry", params, done: () => `Queued ${amount} for the broker.`,
    })),
    button(`Delete${suffix}`, () => confirmChange({
      question: ["Delete ", which, "?"],
      effect: "A deleted message never reaches the broker. This cannot be undone.",
      verb: "Delete", path: "dead-letters/delete", params, done: () => `Deleted ${amount}.`,
    }), "danger"),
  ];
}

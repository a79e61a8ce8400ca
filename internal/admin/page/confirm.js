// Every change goes through this dialog.

import { post, Refusal } from "./api.js";
import { byId, element, show } from "./dom.js";
import { sentence } from "./text.js";

const dialog = byId("confirm");
let asked;

// confirmChange takes {question, effect, fields, verb, path, params(), done(params)}. It keeps what it was
// given, so a refresh behind the dialog cannot change what the reader agrees to.
export function confirmChange(change) {
  asked = change;
  // The question may be asked again, so the dialog gets a copy that a later question cannot overwrite.
  byId("confirm-question").replaceChildren(...element("div", "", change.question).cloneNode(true).childNodes);
  byId("confirm-body").replaceChildren(element("p", "", change.effect), ...(change.fields ?? []));
  show("confirm-failure");
  show("confirm-yes", change.verb);
  byId("confirm-yes").disabled = false;
  dialog.showModal();
  byId("confirm-no").focus();
}

export function dismissChange() {
  dialog.close();
  show("outcome");
}

// An answer may come when the reader has gone on to another client, so each outcome says whom it is about.
async function carryOut(change) {
  const params = change.params();
  const isStillAsked = () => dialog.open && asked === change;
  byId("confirm-yes").disabled = true;
  try {
    await post(change.path, params);
    if (isStillAsked()) dialog.close();
    show("outcome", element("div", "banner good", change.done(params)));
  } catch (error) {
    // A commit that the node has stopped waiting for may still be stored.
    const doubt = (!(error instanceof Refusal) || error.status >= 500) && " The change may have been made all the same.";
    if (isStillAsked()) {
      show("confirm-failure", element("div", "banner bad", sentence(error.message), doubt));
      byId("confirm-yes").disabled = false;
    } else {
      show("outcome", element("div", "banner bad", element("strong", "", change.question), " ", sentence(error.message), doubt));
    }
  }
  dispatchEvent(new Event("changed"));
}

dialog.addEventListener("submit", (event) => {
  event.preventDefault();
  carryOut(asked);
});
byId("confirm-no").addEventListener("click", () => dialog.close());

// The place in the console is in the address's fragment, as in #view=clients&q=meter. No request carries that.

import { token } from "./api.js";
import { fromQuery, toQuery } from "./bytes.js";

export const addressOf = (place) => `#${toQuery(place)}`;

// currentPlace also takes a token out of the address, and keeps it for this tab.
export function currentPlace() {
  const { token: given, ...place } = fromQuery(location.hash.slice(1));
  if (given !== undefined) {
    if (given) token.set(given);
    history.replaceState(null, "", toQuery(place) ? addressOf(place) : location.pathname);
  }
  return place;
}

const typingPause = 250;

// searchIn keeps a form's text in the address. One search, however many keys it takes, is one step back.
export function searchIn(form, view) {
  const field = form.querySelector("input");
  let timer;
  let draft;
  const go = () => {
    clearTimeout(timer);
    const address = addressOf({ view, q: field.value });
    if (address !== addressOf(currentPlace())) history[location.hash === draft ? "replaceState" : "pushState"](null, "", address);
    draft = location.hash;
    dispatchEvent(new Event("searched"));
  };
  const follow = () => {
    clearTimeout(timer);
    draft = undefined;
    const place = currentPlace();
    field.value = (place.view === view && place.q) || "";
  };
  field.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(go, typingPause);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    go();
    draft = undefined;
  });
  addEventListener("hashchange", follow);
  follow();
}

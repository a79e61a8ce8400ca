// This lists the visible elements that reach past the screen's side, or hide some of their width.
[...document.body.querySelectorAll(":not(input, svg *)")].filter((e) => {
  const { left, right } = e.getBoundingClientRect();
  const hidesSome = getComputedStyle(e).overflowX !== "visible" && e.scrollWidth > e.clientWidth + 1;
  return e.checkVisibility() && (left < 0 || right > document.documentElement.clientWidth || hidesSome);
}).map((e) => `${e.localName}: ${e.textContent.slice(0, 40)}`)

// Elements are built, never parsed from strings, so that users' text stays text.

export const byId = (id) => document.getElementById(id);

/** A property that starts with "on" is a listener. Children that are null or false are left out. */
export const el = (tag, properties, ...children) => furnished(document.createElement(tag), properties, children);

export const svg = (tag, properties, ...children) =>
  furnished(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

function furnished(element, properties, children) {
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined) element.setAttribute(name, value);
  }
  return fill(element, children);
}

export const button = (onclick, properties, ...children) =>
  el("button", { type: "button", onclick, ...properties }, children);

export const option = (value, label = value) => el("option", { value }, label);

/** Names and values; those without a value are left out. */
export const factList = (facts) =>
  el(
    "dl",
    { class: "facts" },
    facts.filter(([, value]) => value).map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))),
  );

/** Rebuilding a part of the page would otherwise drop the keyboard's place in it. */
export function refill(element, ...children) {
  const place = [...element.querySelectorAll("button")].indexOf(document.activeElement);
  fill(element, children);
  element.querySelectorAll("button")[place]?.focus({ preventScroll: true });
}

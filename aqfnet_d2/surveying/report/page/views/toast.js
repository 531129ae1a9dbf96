import { button, byId, el, fill } from "../dom.js";

const TOAST_MILLISECONDS = 5000;
let toastTimer;

export const hideToast = () => fill(byId("toast"));

export function toast(text, onUndo) {
  // An open dialog covers everything outside it.
  const home = document.querySelector("dialog[open]") ?? document.body;
  if (byId("toast").parentNode !== home) home.append(byId("toast"));
  fill(byId("toast"), el("span", {}, text), onUndo && button(onUndo, {}, "Take back"));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(hideToast, TOAST_MILLISECONDS + 40 * text.length);
}

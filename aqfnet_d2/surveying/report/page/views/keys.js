import { judge, reclassify, redo, undo } from "../actions.js";
import { byId, el, fill } from "../dom.js";
import { CONFIRMED, REJECTED, UNREVIEWED } from "../findings.js";
import { classNames, select, selectNeighbour } from "../state.js";
import { stepSighting, toggleLarge, toggleViewing } from "./viewer.js";

// The keys as they are shown, as the browser names them, and what they do.
const KEYS = [
  ["↓ J", ["arrowdown", "j"], "Next finding", () => selectNeighbour(1)],
  ["↑ K", ["arrowup", "k"], "Previous finding", () => selectNeighbour(-1)],
  ["→", ["arrowright"], "Next sighting", () => stepSighting(1)],
  ["←", ["arrowleft"], "Previous sighting", () => stepSighting(-1)],
  ["C", ["c"], "Confirm, and go on", () => judge(CONFIRMED)],
  ["R X", ["r", "x"], "Reject, and go on", () => judge(REJECTED)],
  ["U", ["u"], "Mark as unreviewed", () => judge(UNREVIEWED)],
  ["1–9", [..."123456789"], "Set the class", (key) => reclassify(classNames()[key - 1])],
  ["N", ["n"], "Write a note; Esc ends it", () => byId("note").focus()],
  ["Z", ["z"], "Close-up or whole frame", () => toggleViewing("isClose")],
  ["L", ["l"], "A large frame in place of the map", toggleLarge],
  ["V", ["v"], "Visible-light twin", () => toggleViewing("showsTwin")],
  ["Ctrl+Z", ["ctrl+z"], "Undo", undo],
  ["Ctrl+Y", ["ctrl+y", "ctrl+shift+z"], "Redo", redo],
  ["/", ["/"], "Search", () => byId("search").focus()],
  ["Esc", ["escape"], "Back to the summary", () => select(null)],
  ["?", ["?"], "This list", () => byId("keys").showModal()],
];

export function startKeys() {
  const caps = (shown) => shown.split(" ").map((key) => el("kbd", {}, key));
  fill(byId("key-list"), ...KEYS.map(([shown, , text]) => [el("dt", {}, caps(shown)), el("dd", {}, text)]));
  document.addEventListener("keydown", onKey);
  // After a choice with the mouse, "C" should confirm, not pick an option that starts with it.
  let lastInput;
  for (const type of ["pointerdown", "keydown"]) {
    document.addEventListener(type, () => {
      lastInput = type;
    });
  }
  document.addEventListener("change", ({ target }) => {
    if (lastInput !== "keydown" && target.matches("select, [type=range]")) target.blur();
  });
}

function onKey(event) {
  if (event.altKey || event.isComposing || document.querySelector("dialog[open]")) return;
  if (event.target.matches("textarea, select, input:not([type=checkbox])")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const modifiers = event.ctrlKey || event.metaKey ? `ctrl+${event.shiftKey ? "shift+" : ""}` : "";
  const name = modifiers + event.key.toLowerCase();
  const action = KEYS.find(([, names]) => names.includes(name))?.at(-1);
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not judge findings that nobody has seen.
  if (!(event.repeat && "crx".includes(name))) action(name);
}

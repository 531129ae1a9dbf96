// A narrow screen shows one pane at a time.
import { byId } from "../dom.js";
import { on, select, selected } from "../state.js";

let cameFrom = "summary";

export function showTab(name) {
  if (name !== "finding") cameFrom = name;
  document.body.dataset.tab = name;
  for (const tab of byId("tabs").children) tab.setAttribute("aria-pressed", tab.value === name);
}

export function startTabs() {
  for (const tab of byId("tabs").children) {
    tab.addEventListener("click", () => {
      if (tab.value === "summary") select(null);
      showTab(tab.value);
    });
  }
  on(["selection"], () => {
    document.body.classList.toggle("has-selection", Boolean(selected()));
    byId("finding-tab").disabled = !selected();
    showTab(selected() ? "finding" : cameFrom);
  });
  showTab(cameFrom);
}

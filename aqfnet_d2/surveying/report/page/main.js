import { refresh, review } from "./state.js";
import { startDetail } from "./views/detail.js";
import { startFilters } from "./views/filters.js";
import { startHandover } from "./views/handover.js";
import { startHeader } from "./views/header.js";
import { startKeys } from "./views/keys.js";
import { startList } from "./views/list.js";
import { startMap } from "./views/map.js";
import { startPrinting } from "./views/printing.js";
import { startSummary } from "./views/summary.js";
import { startTabs } from "./views/tabs.js";
import { startViewer } from "./views/viewer.js";
import { startWalking } from "./views/walking.js";

const STORAGE_PATIENCE = 3000; // Milliseconds.

async function main() {
  // First, or a quick decision could replace a stored one that had not been shown yet.
  await Promise.race([review.load(), new Promise((resolve) => setTimeout(resolve, STORAGE_PATIENCE))]);
  startTabs();
  startHeader();
  startFilters();
  startList();
  startSummary();
  startMap();
  startWalking();
  startViewer();
  startDetail();
  startHandover();
  startPrinting();
  startKeys();
  document.body.classList.add("ready");
  refresh();
  window.addEventListener("focus", () => review.reload());
}

main();

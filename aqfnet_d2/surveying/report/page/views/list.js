// Only the rows in sight exist, which keeps thousands of findings quick.
import { judgeAllShown } from "../actions.js";
import { byId, el, fill, option } from "../dom.js";
import { CONFIRMED, FIELDS, REJECTED } from "../findings.js";
import { counted, grouped, kelvin } from "../format.js";
import { isFiltered, isKnown, on, review, select, selectedPlace, setOrder, state } from "../state.js";
import { closeUp, severityTag, statusTag } from "./pieces.js";

const ROW_HEIGHT = 64;
const SPARE_ROWS = 3;
let rowsInSight = new Map(); // By finding. They are kept, so that their pictures are not decoded again.

export function startList() {
  const sortable = FIELDS.filter(({ key, kind }) => kind === "range" || ["class", "time", "review"].includes(key));
  fill(
    byId("order"),
    option("", "Worst first"),
    ...sortable.filter(isKnown).map(({ key, label }) => option(key, label)),
  );
  byId("order").addEventListener("change", ({ target }) => reorder({ key: target.value }));
  byId("reverse").addEventListener("click", () => reorder({ isReversed: !state.order.isReversed }));
  byId("confirm-all").addEventListener("click", () => judgeAllShown(CONFIRMED));
  byId("reject-all").addEventListener("click", () => judgeAllShown(REJECTED));
  byId("list").addEventListener("scroll", showRows);
  new ResizeObserver(scrollToSelection).observe(byId("list"));
  on(["shown"], showList);
  on(["selection"], scrollToSelection);
}

function reorder(change) {
  setOrder(change);
  byId("reverse").setAttribute("aria-pressed", state.order.isReversed);
  byId("list").scrollTop = 0;
}

function showList() {
  const count = state.shown.length;
  fill(byId("shown-count"), isFiltered() ? `${grouped(count)} shown` : counted(count, "finding"));
  byId("empty").hidden = count > 0;
  fill(byId("empty"), review.findings.length ? "No finding passes the filters." : "Nothing was found.");
  byId("rows").style.height = `${count * ROW_HEIGHT}px`;
  showRows();
}

function scrollToSelection() {
  const list = byId("list");
  const top = selectedPlace() * ROW_HEIGHT;
  if (top >= 0) list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight));
  showRows();
}

function showRows() {
  const { scrollTop, clientHeight } = byId("list");
  const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
  const findings = state.shown.slice(first, first + Math.ceil(clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
  rowsInSight = new Map(findings.map((finding) => [finding, rowsInSight.get(finding) ?? findingRow(finding)]));
  for (const [offset, finding] of findings.entries()) {
    const row = rowsInSight.get(finding);
    Object.assign(row.style, { top: `${(first + offset) * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` });
    row.setAttribute("aria-current", finding.id === state.selectedId);
  }
  const [rows, focused] = [[...rowsInSight.values()], document.activeElement];
  if (rows.length === byId("rows").children.length && rows.every((row, i) => row === byId("rows").children[i])) return;
  fill(byId("rows"), rows);
  if (rows.includes(focused)) focused.focus({ preventScroll: true });
}

export function findingRow(finding) {
  const details = [kelvin(finding.delta), `score ${finding.score.toFixed(2)}`, finding.site === null && "unplaced"];
  return el(
    "button",
    { type: "button", class: `row ${finding.status}`, "data-id": finding.id, onclick: () => select(finding.id) },
    closeUp(finding),
    el("span", { class: "name" }, el("b", {}, `#${finding.id}`), " ", finding.class),
    severityTag(finding),
    el("span", { class: "detail" }, [...details, finding.note].filter(Boolean).join(" · ")),
    statusTag(finding),
  );
}

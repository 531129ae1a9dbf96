import { SEVERITY_COLOURS } from "../colours.js";
import { button, byId, el, factList, fill, refill } from "../dom.js";
import { SEVERITIES, worstFirst } from "../findings.js";
import { capitalised, counted, grouped } from "../format.js";
import { classNames, hasTemperatures, isFiltered, on, review, setFilters, state, survey } from "../state.js";
import { clearFilters } from "./filters.js";
import { findingRow } from "./list.js";
import { dot } from "./pieces.js";
import { showTab } from "./tabs.js";

const WORST_COUNT = 3;

export function startSummary() {
  fill(byId("omissions"), omissionList(Infinity, false));
  fill(byId("particulars"), factList(survey.particulars));
  fill(byId("method"), methodParagraphs());
  on(["shown"], showSummary);
}

function showSummary() {
  const worst = [...state.shown].sort(worstFirst).slice(0, WORST_COUNT);
  const notice = `These counts are of the ${counted(state.shown.length, "finding")} that the filters show. `;
  refill(
    byId("overview"),
    factList([
      ["Client", review.cover.client],
      ["Inspector", review.cover.inspector],
    ]),
    review.cover.remarks && el("p", { class: "as-typed" }, review.cover.remarks),
    isFiltered() && el("p", { class: "notice" }, notice, button(clearFilters, { class: "link" }, "Show all")),
    countTable(state.shown, narrowTo),
    review.findings.some(({ decision }) => decision.isDisputed) && disputes(),
    worst.length > 0 && [el("h3", {}, hasTemperatures ? "Worst findings" : "Surest findings"), worst.map(findingRow)],
    review.strays.length > 0 && strayList(),
  );
}

function narrowTo(name, severity) {
  const only = (value) => (value === undefined ? [] : [value]);
  setFilters({ choices: { ...state.filters.choices, class: only(name), severity: only(severity) } });
  showTab("list");
}

/** Findings by class and severity. With `onPick`, each count is a button. */
export function countTable(findings, onPick) {
  if (!findings.length) return el("p", { class: "quiet" }, "No findings.");
  const isRated = findings.some(({ severity }) => severity);
  const severities = isRated ? [...SEVERITIES, ...(findings.every((f) => f.severity) ? [] : [null])] : [];
  const row = (name) => {
    const own = findings.filter((finding) => name === undefined || finding.class === name);
    const cells = [...severities, undefined].map((severity) => {
      const count = own.filter((finding) => severity === undefined || finding.severity === severity).length;
      const text = count ? grouped(count) : "–";
      return el("td", {}, count && onPick ? button(() => onPick(name, severity), { class: "link" }, text) : text);
    });
    return own.length > 0 && el("tr", {}, el("th", { scope: "row" }, name ?? "All classes"), cells);
  };
  const heads = severities.map((s) => el("th", {}, s ? [dot(SEVERITY_COLOURS[s]), capitalised(s)] : "Unrated"));
  return el(
    "table",
    { class: "counts" },
    el("thead", {}, el("tr", {}, el("th", {}, "Class"), heads, el("th", {}, "Total"))),
    el("tbody", {}, classNames().map(row)),
    findings.some((finding) => finding.class !== findings[0].class) && el("tfoot", {}, row(undefined)),
  );
}

export const methodParagraphs = () => survey.method.map((text) => el("p", {}, text));

export function omissionList(mostNames, isOpen) {
  const items = survey.omissions.map(({ text, names }) => {
    if (!names.length) return el("li", { class: "omission" }, text);
    const rest = names.length > mostNames ? ` and ${grouped(names.length - mostNames)} more` : "";
    const listed = el("p", { class: "quiet" }, names.slice(0, mostNames).join(", ") + rest);
    return el(
      "li",
      { class: "omission" },
      isOpen ? [text, listed] : el("details", {}, el("summary", {}, text), listed),
    );
  });
  const allRead = !survey.unreadCount && el("li", {}, "No picture was unreadable.");
  return el("ul", { class: "limits" }, items, allRead, ...survey.notes.map((note) => el("li", {}, note)));
}

function disputes() {
  const disputed = review.findings.filter(({ decision }) => decision.isDisputed);
  const text = "This survey joins findings that were judged differently before. Decide on them again.";
  return [el("h3", {}, "Earlier decisions disagree"), el("p", { class: "notice" }, text), disputed.map(findingRow)];
}

function strayList() {
  const items = review.strays.map(({ number, class: name, status, note, sightings }) => {
    const frame = survey.frames[sightings[0].frame].name;
    return el("li", {}, `Formerly #${number}: ${name}, ${status}, in ${frame}${note && `. ${note}`}`);
  });
  const text = `${counted(items.length, "earlier decision")} with no finding in this survey`;
  const kept = el("p", { class: "quiet" }, "They stay in the review and in its labels.");
  return el("details", { id: "strays", class: "notice" }, el("summary", {}, text), kept, el("ul", {}, items));
}

import { SEVERITY_COLOURS } from "../colours.js";
import { button, byId, el, fill, refill } from "../dom.js";
import { defaultFilters } from "../filtering.js";
import { CONFIRMED, FIELD, FIELDS, isCandidate, REJECTED, SEVERITIES, UNREVIEWED } from "../findings.js";
import { capitalised, grouped } from "../format.js";
import { classNames, isKnown, on, review, setFilters, state, survey } from "../state.js";
import { dot } from "./pieces.js";

const MAIN_CHOICES = ["severity", "class", "review"];
const rangeInputs = [];

export function startFilters() {
  byId("search").addEventListener("input", ({ target }) => setFilters({ search: target.value }));
  byId("candidates").addEventListener("change", ({ target }) => setFilters({ withCandidates: target.checked }));
  byId("least-score").addEventListener("input", ({ target }) => setLimit("score", "min", +target.value || undefined));
  byId("clear").addEventListener("click", clearFilters);
  byId("unfold").addEventListener("click", ({ target }) => {
    target.setAttribute("aria-pressed", byId("filters").classList.toggle("unfolded"));
  });
  byId("more-filters").addEventListener("toggle", showFilters);
  const ranged = FIELDS.filter(({ kind }) => kind === "range" || kind === "time");
  fill(byId("ranges"), ranged.filter(isKnown).map(rangeRow));
  on(["shown"], showFilters);
}

export const clearFilters = () => setFilters(defaultFilters());

function setLimit(key, end, value) {
  const { ranges } = state.filters;
  setFilters({ ranges: { ...ranges, [key]: { ...ranges[key], [end]: value } } });
}

function rangeRow({ key, label, kind }) {
  const parse = (text) => (kind === "time" ? `${text.replace("T", " ")}:00`.slice(0, 19) : Number(text));
  const inputs = Object.entries({ min: "from", max: "to" }).map(([end, word]) => {
    const input = el("input", {
      ...(kind === "time" ? { type: "datetime-local", step: 1 } : { type: "number", step: "any" }),
      placeholder: word,
      "aria-label": `${label} ${word}`,
      oninput: () => setLimit(key, end, input.value ? parse(input.value) : undefined),
    });
    rangeInputs.push({ input, key, end });
    return input;
  });
  return el("div", { class: `range ${kind}` }, el("span", {}, label), inputs);
}

function showFilters() {
  const { filters } = state;
  refill(byId("choices"), MAIN_CHOICES.map(chipRow));
  const others = FIELDS.filter(({ key, kind }) => kind === "choice" && !MAIN_CHOICES.includes(key));
  refill(byId("more-choices"), byId("more-filters").open && others.map(({ key }) => chipRow(key)));

  for (const { input, key, end } of rangeInputs) {
    if (input !== document.activeElement) input.value = filters.ranges[key]?.[end] ?? "";
  }
  if (byId("search").value !== filters.search) byId("search").value = filters.search;
  const leastScore = filters.ranges.score?.min ?? 0;
  byId("least-score").value = leastScore;
  fill(byId("least-score-text"), leastScore.toFixed(2));
  byId("candidates").checked = filters.withCandidates;
  byId("candidates-row").hidden = !survey.findings.some(({ underThreshold }) => underThreshold);
  const candidates = grouped(review.findings.filter(isCandidate).length);
  fill(byId("candidates-text"), `Also show ${candidates} under the threshold of ${+survey.threshold.toFixed(3)}`);
}

function chipRow(key) {
  const chosen = state.filters.choices[key] ?? [];
  const values = [...new Set([...valuesOf(key), ...chosen])];
  if (values.length < 2 && !chosen.length) return null;
  const chips = values.map((value) => {
    const isChosen = chosen.includes(value);
    const toggled = isChosen ? chosen.filter((other) => other !== value) : [...chosen, value];
    return button(
      () => setFilters({ choices: { ...state.filters.choices, [key]: toggled } }),
      { class: "chip", "aria-pressed": isChosen },
      key.endsWith("severity") && value && dot(SEVERITY_COLOURS[value]),
      el("span", {}, choiceLabel(key, value)),
      " ",
      el("b", {}, grouped(state.counts[key].get(value) ?? 0)),
    );
  });
  const { label } = FIELD[key];
  return el("div", { class: "chips", role: "group", "aria-label": label }, el("span", {}, label), chips);
}

function valuesOf(key) {
  if (key === "review") return [UNREVIEWED, CONFIRMED, REJECTED];
  const present = new Set(review.findings.map(FIELD[key].read));
  const ordered = key.endsWith("severity") ? SEVERITIES : key.endsWith("class") ? classNames() : [];
  return [...ordered.filter((value) => present.has(value)), ...present];
}

function choiceLabel(key, value) {
  if (value === null) return key.endsWith("severity") ? "Unrated" : "None";
  if (typeof value === "boolean") return value ? "Yes" : "No";
  return key.endsWith("class") ? value : capitalised(String(value));
}

// The one selection and the one set of filters that every view shows.
import { byId } from "./dom.js";
import { applyFilters, defaultFilters, sortFindings } from "./filtering.js";
import { stands } from "./findings.js";
import { Review } from "./review/review.js";

const embedded = (id) => JSON.parse(byId(id).textContent);

export const untouchedPage = document.documentElement.cloneNode(true);
export const survey = embedded("survey-data");
export const pictures = embedded("picture-data");
export const review = new Review(survey, embedded("review-data"));
export const hasTemperatures = survey.findings.some(({ delta }) => delta !== null);

export const state = {
  filters: defaultFilters(),
  order: { key: "", isReversed: false },
  shown: [],
  counts: {},
  selectedId: null,
};

const events = new EventTarget();
const announce = (name) => events.dispatchEvent(new Event(name));
const indexOfId = new Map(survey.findings.map(({ id }, index) => [id, index]));
let route = []; // The list as it was before the selected finding was edited, which may move it or take it off.

/** `names` are "shown", for the list and its findings, and "selection". */
export function on(names, listener) {
  for (const name of names) events.addEventListener(name, listener);
}

export const selected = () => review.findings[indexOfId.get(state.selectedId)] ?? null;
export const selectedPlace = () => state.shown.findIndex(({ id }) => id === state.selectedId);
export const standing = () => review.findings.filter(stands);
export const classNames = () => [...new Set([...survey.classes, ...review.findings.map((finding) => finding.class)])];
export const isKnown = ({ read }) => review.findings.some((finding) => read(finding) !== null);
export const siteName = () => review.cover.site || survey.name;

export const isFiltered = () => state.shown.length !== standing().length || !state.shown.every(stands);

export function refresh() {
  const { shown, counts } = applyFilters(review.findings, state.filters);
  Object.assign(state, { shown: sortFindings(shown, state.order), counts });

  announce("shown");
}

export function setFilters(change) {
  Object.assign(state.filters, change);
  refresh();
  route = state.shown;
  if (selected() && selectedPlace() < 0) select(null);
}

export function setOrder(change) {
  Object.assign(state.order, change);
  refresh();
  route = state.shown;
}

export function select(id) {
  state.selectedId = id;
  route = state.shown;
  announce("selection");
}

/** The finding after the selected one, or with a `step` of -1 the one before; undefined at the list's end. */
export function neighbour(step) {
  if (!selected()) return state.shown[0];
  const place = route.findIndex(({ id }) => id === state.selectedId);
  const ahead = step > 0 ? route.slice(place + 1) : route.slice(0, Math.max(place, 0)).reverse();
  const shownIds = new Set(state.shown.map(({ id }) => id));
  return ahead.find(({ id }) => shownIds.has(id));
}

export function selectNeighbour(step) {
  const finding = neighbour(step);
  if (finding) select(finding.id);
}

review.addEventListener("change", refresh);

// Which findings pass the filters, and how many each choice would show.
import { CONFIRMED, FIELD, FIELDS, isCandidate, UNREVIEWED, worstFirst } from "./findings.js";

/** By a field's key, `choices` has the values to show, or none for all; and `ranges` has a `min`, a `max` or both. */
export const defaultFilters = () => ({
  choices: { review: [UNREVIEWED, CONFIRMED] },
  ranges: {},
  search: "",
  withCandidates: false,
});

const CHOICE_FIELDS = FIELDS.filter(({ kind }) => kind === "choice");

/** `counts` maps each value of a choice field to the findings with it that pass the other fields' filters. */
export function applyFilters(findings, filters) {
  const tests = fixedTests(filters);
  const chosen = CHOICE_FIELDS.filter(({ key }) => filters.choices[key]?.length);
  const counts = Object.fromEntries(CHOICE_FIELDS.map(({ key }) => [key, new Map()]));
  const shown = [];
  for (const finding of findings) {
    if (!tests.every((test) => test(finding))) continue;
    const failed = chosen.filter(({ key, read }) => !filters.choices[key].includes(read(finding)));
    if (failed.length > 1) continue;
    if (!failed.length) shown.push(finding);
    for (const { key, read } of failed.length ? failed : CHOICE_FIELDS) {
      const value = read(finding);
      counts[key].set(value, (counts[key].get(value) ?? 0) + 1);
    }
  }
  return { shown, counts };
}

function fixedTests({ ranges, search, withCandidates }) {
  const tests = withCandidates ? [] : [(finding) => !isCandidate(finding)];
  for (const [key, { min, max }] of Object.entries(ranges)) {
    const { read } = FIELD[key];
    if (min !== undefined) tests.push((finding) => read(finding) !== null && read(finding) >= min);
    if (max !== undefined) tests.push((finding) => read(finding) !== null && read(finding) <= max);
  }
  for (const word of search.toLowerCase().split(/\s+/).filter(Boolean)) {
    const number = /^#\d+$/.test(word) && Number(word.slice(1));
    tests.push((finding) => finding.id === number || searchText(finding).includes(word));
  }
  return tests;
}

const searchTexts = new WeakMap();

function searchText(finding) {
  if (!searchTexts.has(finding)) {
    const parts = [finding.id, finding.class, finding.note, finding.severity, finding.time, ...finding.frameNames];
    searchTexts.set(finding, parts.join("\n").toLowerCase());
  }
  return searchTexts.get(finding);
}

/** By a field, with findings that lack it last; or with no `key`, worst first. */
export function sortFindings(findings, { key, isReversed }) {
  const direction = isReversed ? -1 : 1;
  if (!key) return findings.sort((first, second) => direction * worstFirst(first, second));
  return findings.sort((first, second) => {
    const [a, b] = [FIELD[key].read(first), FIELD[key].read(second)];
    return (a === null) - (b === null) || direction * ((a > b) - (a < b)) || first.id - second.id;
  });
}

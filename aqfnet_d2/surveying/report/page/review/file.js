// A review as a file: a list of entries, each a decision on some boxes or the report's cover.
import { CONFIRMED, REJECTED, SEVERITIES, UNREVIEWED } from "../findings.js";

const FORMAT = "aqfnet-review";
const VERSION = 1;

export const COVER_FIELDS = { site: "Site", client: "Client", inspector: "Inspector", remarks: "Remarks" };

export const isCover = (entry) => "cover" in entry;
export const frameKeysOf = (entry) => (isCover(entry) ? entry.frames : entry.anchors.map(([key]) => key));

/** A later entry with the same id takes an earlier one's place. */
export const entryId = (entry) => (isCover(entry) ? `cover ${entry.frames.join()}` : entry.anchors.join(" "));

export const reviewText = (name, entries) => JSON.stringify({ format: FORMAT, version: VERSION, name, entries });

/** Throws an error that can be shown. */
export function parseReview(text) {
  let content;
  try {
    content = JSON.parse(text);
  } catch {
    throw new Error("it is not a review file, or it is damaged");
  }
  if (content?.format !== FORMAT) throw new Error("it is not a review file");
  if (content.version !== VERSION) throw new Error("it is from another version of aqfnet");
  if (!Array.isArray(content.entries) || !content.entries.every(isEntry)) throw new Error("it is damaged");
  return content.entries;
}

export function isEntry(entry) {
  const isText = (value) => typeof value === "string";
  const isListOf = (list, test) => Array.isArray(list) && list.length > 0 && list.every(test);
  const isAnchor = (a) => Array.isArray(a) && a.length === 5 && isText(a[0]) && a.slice(1).every(Number.isFinite);
  if (!Number.isFinite(entry?.time)) return false;
  if (isCover(entry)) {
    return isListOf(entry.frames, isText) && Object.keys(COVER_FIELDS).every((key) => isText(entry.cover?.[key]));
  }
  return (
    isListOf(entry.anchors, isAnchor) &&
    [UNREVIEWED, CONFIRMED, REJECTED].includes(entry.status) &&
    [null, ...SEVERITIES].includes(entry.severity) &&
    (entry.class === null || isText(entry.class)) &&
    [entry.note, entry.detectedClass].every(isText) &&
    Number.isInteger(entry.number)
  );
}

// Which finding a decision is about. Numbers change when a survey is run again, so a decision names its boxes instead:
// each is an anchor, [the frame's content key, x1, y1, x2, y2].
import { UNREVIEWED } from "../findings.js";

const SAME_BOX_IOU = 0.5;

export class Matcher {
  #boxesByKey = new Map();
  #matches = new WeakMap();

  constructor(survey) {
    this.frames = survey.frames;
    for (const { key } of survey.frames) this.#boxesByKey.set(key, []);
    for (const finding of survey.findings) {
      for (const { frame, box } of finding.sightings) {
        this.#boxesByKey.get(survey.frames[frame].key).push({ id: finding.id, frame, box });
      }
    }
  }

  anchorsOf(finding) {
    return finding.sightings.map(({ frame, box }) => [this.frames[frame].key, ...box]);
  }

  hasFrame(key) {
    return this.#boxesByKey.has(key);
  }

  /** The decision on each finding, by its number; and the decisions that match no finding. */
  resolve(decisions) {
    const claimedBoxes = new Set();
    const byFinding = new Map();
    const unmatched = [];
    for (const decision of [...decisions].sort((first, second) => second.time - first.time)) {
      const boxes = this.#boxesOf(decision);
      if (!boxes.length) unmatched.push(decision);
      // On a finding where a later decision covers one of its boxes, this one was seen and replaced.
      const replacedOn = boxes.filter((box) => claimedBoxes.has(box)).map(({ id }) => id);
      for (const id of new Set(boxes.map((box) => box.id))) {
        if (!replacedOn.includes(id)) byFinding.set(id, joined(byFinding.get(id), decision));
      }
      for (const box of boxes) claimedBoxes.add(box);
    }
    return { byFinding, unmatched: withoutReplaced(unmatched) };
  }

  #boxesOf(decision) {
    if (!this.#matches.has(decision)) {
      const matches = decision.anchors.flatMap(([key, ...anchor]) => {
        const boxes = this.#boxesByKey.get(key) ?? [];
        const overlaps = boxes.map(({ box }) => iou(box, anchor));
        const best = Math.max(SAME_BOX_IOU, ...overlaps);
        return boxes.filter((_, index) => overlaps[index] === best); // Several, if a frame is there twice.
      });
      this.#matches.set(decision, matches);
    }
    return this.#matches.get(decision);
  }
}

/** Two findings that were judged apart are now one. Where the decisions differ, the inspector must decide again. */
function joined(later, earlier) {
  if (!later) return earlier;
  const result = { ...later, note: [...new Set([later.note, earlier.note])].filter(Boolean).join("\n") };
  for (const [part, open] of Object.entries({ status: UNREVIEWED, class: null, severity: null })) {
    if (later[part] === open) result[part] = earlier[part];
    else if (earlier[part] !== open && earlier[part] !== later[part]) result.isDisputed = true;
  }
  return result.isDisputed ? { ...result, status: UNREVIEWED } : result;
}

/** Of decisions from the latest back, those that share no box with a later one. */
function withoutReplaced(decisions) {
  const boxesByKey = new Map();
  return decisions.filter(({ anchors }) => {
    const isTaken = ([key, ...box]) => boxesByKey.get(key)?.some((other) => iou(other, box) >= SAME_BOX_IOU);
    const isReplaced = anchors.some(isTaken);
    for (const [key, ...box] of anchors) boxesByKey.set(key, [...(boxesByKey.get(key) ?? []), box]);
    return !isReplaced;
  });
}

function iou(first, second) {
  if (first.every((value, index) => value === second[index])) return 1; // Even if it has no area.
  const area = ([x1, y1, x2, y2]) => Math.max(x2 - x1, 0) * Math.max(y2 - y1, 0);
  const shared = area(first.map((value, index) => (index < 2 ? Math.max : Math.min)(value, second[index])));
  return shared && shared / (area(first) + area(second) - shared);
}

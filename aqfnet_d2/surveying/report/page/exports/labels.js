// A review as COCO labels. A confirmed box is an object, and a rejected one is left out, which makes it background.
// What is not sure is a crowd region, which training neither rewards nor punishes.
import { CONFIRMED, REJECTED, UNREVIEWED } from "../findings.js";

/** `strays` are decisions, with their `sightings`, on boxes that this survey no longer finds. */
export function toLabels(survey, findings, strays) {
  const judged = [...findings, ...strays];
  const decided = judged.filter(({ status }) => status !== UNREVIEWED);
  const taught = new Set(decided.flatMap(({ sightings }) => sightings.map(({ frame }) => frame)));
  const objects = judged.filter(({ status }) => status !== REJECTED);
  const classes = [...new Set([...survey.classes, ...objects.map((object) => object.class)])];

  const annotations = [];
  for (const object of objects) {
    const undetected = (object.undetected ?? []).map(([frame, ...box]) => ({ frame, box, isGuess: true }));
    for (const { frame, box, isGuess } of [...object.sightings, ...undetected]) {
      const bbox = cocoBox(box, survey.frames[frame]);
      if (!taught.has(frame) || bbox[2] <= 0 || bbox[3] <= 0) continue;
      annotations.push({
        id: annotations.length + 1,
        image_id: frame + 1,
        category_id: classes.indexOf(object.class) + 1,
        bbox,
        area: bbox[2] * bbox[3],
        iscrowd: object.status === CONFIRMED && !isGuess ? 0 : 1,
      });
    }
  }
  const images = survey.frames
    .map(({ name, width, height }, index) => ({ id: index + 1, file_name: name, width, height }))
    .filter(({ id }) => taught.has(id - 1));
  return JSON.stringify({ images, categories: classes.map((name, index) => ({ id: index + 1, name })), annotations });
}

function cocoBox([x1, y1, x2, y2], { width, height }) {
  const [left, top] = [Math.max(x1, 0), Math.max(y1, 0)];
  return [left, top, Math.min(x2, width) - left, Math.min(y2, height) - top].map((value) => Number(value.toFixed(1)));
}

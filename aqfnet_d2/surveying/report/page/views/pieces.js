// Small parts that the screen and the printed form share.
import { SEVERITY_COLOURS } from "../colours.js";
import { el, svg } from "../dom.js";
import { isCandidate } from "../findings.js";
import { capitalised, celsius, coordinates, kelvin } from "../format.js";
import { pictures, survey } from "../state.js";

export const BOX_COLOUR = "#19f0ff";

export const dot = (colour) => el("i", { class: "dot", style: `background: ${colour}` });

export const severityTag = ({ severity }) =>
  severity && el("span", { class: "severity" }, dot(SEVERITY_COLOURS[severity]), capitalised(severity));

export function statusTag(finding) {
  const isOpenCandidate = isCandidate(finding) && finding.status === "unreviewed";
  const text = isOpenCandidate ? "Under threshold" : capitalised(finding.status);
  return el("span", { class: `status ${isOpenCandidate ? "candidate" : finding.status}` }, text);
}

export function scaleBar(span, colours = pictures.palette) {
  if (!span) return null;
  const bar = el("i", { style: `background: linear-gradient(to right, ${colours.join()})` });
  return el("span", { class: "scale" }, `≤ ${span[0]} °C`, bar, `≥ ${span[1]} °C`);
}

export const measurements = (finding) => [
  ["ΔT", kelvin(finding.delta)],
  [finding.delta < 0 ? "Minimum" : "Maximum", celsius(finding.temperature)],
  ["Reference", celsius(finding.reference)],
  ["Score", finding.score.toFixed(2)],
];

export const positionText = (finding) =>
  finding.site === null
    ? "Not on the map"
    : coordinates(finding) +
      (finding.error === null ? "" : ` ±\u00a0${Math.max(finding.error, 0.1).toFixed(1)}\u00a0m`);

/** Lines go around a box, not over what is in it. */
export const aroundBox = ([x1, y1, x2, y2], margin) => [x1 - margin, y1 - margin, x2 + margin, y2 + margin];

/** A square around one of a finding's sightings. The best one's is in the page; the others are cut from their frames. */
export function closeUp(finding, index = 0) {
  const own = pictures.closeUps[finding.id];
  const { frame, box } = finding.sightings[index];
  if (own && index === 0) return boxedPicture(own.url, own.window, own.window, box);
  const reach = Math.max(own ? own.window[2] - own.window[0] : 48, box[2] - box[0], box[3] - box[1]);
  const { width, height } = survey.frames[frame];
  const start = (from, to, size) => Math.max(0, Math.min((from + to - reach) / 2, size - reach));
  const [left, top] = [start(box[0], box[2], width), start(box[1], box[3], height)];
  return boxedPicture(pictures.frames[frame]?.whole, wholeWindow(frame), [left, top, left + reach, top + reach], box);
}

export function wholeFrame({ frame, box }) {
  return boxedPicture(pictures.frames[frame]?.whole, wholeWindow(frame), wholeWindow(frame), box);
}

export const wholeWindow = (frame) => [0, 0, survey.frames[frame].width, survey.frames[frame].height];

const rectangle = ([x1, y1, x2, y2]) => ({ x: x1, y: y1, width: x2 - x1, height: y2 - y1 });

function boxedPicture(href, extent, view, box) {
  const onerror = (event) => event.target.remove();
  const outline = rectangle(aroundBox(box, (view[2] - view[0]) / 35));
  return svg(
    "svg",
    { class: "picture", viewBox: Object.values(rectangle(view)).join(" "), "aria-hidden": true },
    href && svg("image", { href, ...rectangle(extent), preserveAspectRatio: "none", onerror }),
    svg("rect", { ...outline, stroke: "#0009", "stroke-width": 3 }),
    svg("rect", { ...outline, stroke: BOX_COLOUR, "stroke-width": 1.25 }),
  );
}

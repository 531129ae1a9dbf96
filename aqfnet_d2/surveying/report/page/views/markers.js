// Draws findings on a canvas, for the screen and for paper. One element each would be too slow for thousands.
import { classColour, PLAIN_COLOUR, SEVERITY_COLOURS, STATUS_COLOURS } from "../colours.js";
import { CONFIRMED, isCandidate, REJECTED, SEVERITIES } from "../findings.js";
import { capitalised } from "../format.js";
import { classNames } from "../state.js";

export const INK = "#10151c";
const MOST_NUMBERED = 400;

/** For a field's key: the `legend`'s names and colours, and `colourOf` a finding. */
export function colouring(key, findings) {
  const colours = {
    severity: () => [...SEVERITIES.map((name) => [name, SEVERITY_COLOURS[name]]), [null, PLAIN_COLOUR]],
    class: () => classNames().map((name, index) => [name, classColour(index)]),
    status: () => Object.entries(STATUS_COLOURS),
  }[key]();
  const [present, byValue] = [new Set(findings.map((finding) => finding[key])), new Map(colours)];
  const label = (value) => (key === "class" ? value : capitalised(value ?? "unrated"));
  return {
    legend: colours.filter(([value]) => present.has(value)).map(([value, colour]) => [label(value), colour]),
    colourOf: (finding) => byValue.get(finding[key]),
  };
}

/** `markers` have a `finding`, an `x` and a `y`. The first is drawn on top, and has the first claim to a number. */
export function drawMarkers(context, markers, colourOf, unnumberedId) {
  const radius = markers.length > 2000 ? 3 : markers.length > MOST_NUMBERED ? 4.5 : 7;
  const { a: density } = context.getTransform();
  const [sprites, reach] = [new Map(), spriteSide(radius, density) / 2];
  context.resetTransform(); // Whole pixels are copied much faster than others are resampled.
  for (const { finding, x, y } of [...markers].reverse()) {
    const [colour, isHollow] = [colourOf(finding), isCandidate(finding)];
    const look = colour + finding.status + isHollow;
    if (!sprites.has(look)) sprites.set(look, markerSprite(colour, finding.status, isHollow, radius, density));
    context.drawImage(sprites.get(look), Math.round(x * density - reach), Math.round(y * density - reach));
  }
  context.scale(density, density);
  if (markers.length <= MOST_NUMBERED) drawNumbers(context, markers, radius, unnumberedId);
}

const spriteSide = (radius, density) => Math.ceil(2 * (radius + 1) * density);

function markerSprite(colour, status, isHollow, radius, density) {
  const sprite = document.createElement("canvas");
  sprite.width = sprite.height = spriteSide(radius, density);
  const pen = sprite.getContext("2d");
  pen.setTransform(radius * density, 0, 0, radius * density, sprite.width / 2, sprite.width / 2);
  const stroke = (path, strokeStyle, lineWidth) => Object.assign(pen, { strokeStyle, lineWidth }).stroke(path);
  const disc = new Path2D();
  disc.arc(0, 0, isHollow ? 0.75 : 1, 0, 2 * Math.PI);
  if (isHollow) {
    stroke(disc, INK, 0.65);
    stroke(disc, colour, 0.35);
  } else {
    Object.assign(pen, { fillStyle: status === REJECTED ? STATUS_COLOURS.rejected : colour }).fill(disc);
    stroke(disc, INK, 0.22);
  }
  if (status === CONFIRMED) stroke(new Path2D("M-.5 0l.35 .4l.65-.75"), INK, 0.26);
  if (status === REJECTED) stroke(new Path2D("M-.4-.4l.8 .8m0-.8l-.8 .8"), INK, 0.26);
  return sprite;
}

/** Each number takes the first free side of its marker, or is left out. */
function drawNumbers(context, markers, radius, unnumberedId) {
  Object.assign(context, { font: "600 12px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  Object.assign(context, { fillStyle: "#fff", strokeStyle: INK, lineWidth: 3.5, lineJoin: "round" });
  const taken = markers.map(({ x, y }) => ({ x, y, across: radius, down: radius }));
  const touches = (a, b) => Math.abs(a.x - b.x) < a.across + b.across && Math.abs(a.y - b.y) < a.down + b.down;
  for (const { finding, x, y } of markers) {
    const [across, down] = [context.measureText(finding.id).width / 2 + 1, 6];
    const [aside, above] = [radius + across + 2, radius + down + 2];
    const places = [{ x: x + aside }, { x: x - aside }, { y: y - above }, { y: y + above }];
    const place = places.map((p) => ({ x, y, across, down, ...p })).find((p) => !taken.some((t) => touches(p, t)));
    if (!place || finding.id === unnumberedId) continue;
    taken.push(place);
    context.strokeText(finding.id, place.x, place.y + 0.5);
    context.fillText(finding.id, place.x, place.y + 0.5);
  }
}

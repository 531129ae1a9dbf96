// Maps for paper.
import { el, svg } from "../dom.js";
import { metres } from "../format.js";
import { pictures, survey } from "../state.js";
import { GAP_COLOUR, legendItems, mapView, mosaicImages } from "./map.js";
import { colouring, drawMarkers } from "./markers.js";
import { BOX_COLOUR } from "./pieces.js";

const locatorPictures = new Map();

export function siteFigure(site, findings) {
  const { canvas, context, place, scale } = groundCanvas(site, 690, 780, 2);
  for (const rings of survey.sites[site].gaps) {
    const path = new Path2D(rings.map((ring) => `M${ring.map(place).join("L")}Z`).join(""));
    Object.assign(context, { strokeStyle: GAP_COLOUR, fillStyle: `${GAP_COLOUR}40` }).stroke(path);
    context.fill(path, "evenodd");
  }
  const own = findings.filter((finding) => finding.site === site);
  const { legend, colourOf } = colouring(mapView.colourBy, own);
  const markers = own.map((finding) => ({ finding, x: place(finding.point)[0], y: place(finding.point)[1] }));
  drawMarkers(context, markers, colourOf);

  const power = 10 ** Math.floor(Math.log10(140 / scale));
  const length = power * [5, 2, 1].find((factor) => factor * power <= 140 / scale);
  const ruler = el("span", { class: "ruler", style: `width: ${(100 * length * scale) / 690}%` }, metres(length));
  const north = el("span", { class: "north" }, "N");
  return el(
    "figure",
    {},
    el("div", { class: "ground uncovered" }, canvas, north, ruler),
    el("ul", { class: "legend-items" }, legendItems(legend, site)),
  );
}

/** Where in its site a finding lies. */
export function locator({ site, point }) {
  if (!locatorPictures.has(site)) {
    const { canvas, place } = groundCanvas(site, 150, 150, 2);
    locatorPictures.set(site, { href: canvas.toDataURL(), place, height: canvas.height / 2 });
  }
  const { href, place, height } = locatorPictures.get(site);
  const [cx, cy] = place(point);
  return svg(
    "svg",
    { class: "locator", viewBox: `0 0 150 ${height}` },
    svg("image", { href, width: 150, height }),
    svg("circle", { cx, cy, r: 5, fill: BOX_COLOUR, stroke: "#000", "stroke-width": 1.5 }),
  );
}

/** A site's mosaic in the middle of a canvas. `place` takes metres to its units, of which `scale` make a metre. */
function groundCanvas(site, width, mostHeight, density) {
  const [[west, south], [east, north]] = pictures.mosaics[site]?.bounds ?? survey.sites[site].bounds;
  const scale = 0.92 * Math.min(width / Math.max(east - west, 10), mostHeight / Math.max(north - south, 10));
  const height = Math.round(Math.max(((north - south) * scale) / 0.92, width / 4));
  const place = ([x, y]) => [
    width / 2 + (x - (west + east) / 2) * scale,
    height / 2 - (y - (south + north) / 2) * scale,
  ];
  const canvas = el("canvas", { width: width * density, height: height * density });
  const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
  context.scale(density, density);
  if (mosaicImages[site]) {
    context.drawImage(mosaicImages[site], ...place([west, north]), (east - west) * scale, (north - south) * scale);
  }
  return { canvas, context, place, scale };
}

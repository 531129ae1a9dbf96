// The selected finding's sightings, each in its whole frame.
import { button, byId, el, fill } from "../dom.js";
import { kelvin } from "../format.js";
import { on, pictures, selected, survey } from "../state.js";
import { aroundBox, BOX_COLOUR, closeUp, scaleBar, wholeWindow } from "./pieces.js";
import { planeMap } from "./plane.js";

const viewing = { index: 0, showsTwin: false, isClose: false };
let viewerMap, viewerLayers;

const windowBounds = ([x1, y1, x2, y2]) => L.latLngBounds([-y2, x1], [-y1, x2]);
const viewedSighting = () => selected().sightings[viewing.index];
const viewedPictures = () => pictures.frames[viewedSighting().frame] ?? {};
const isOnTwin = () => viewing.showsTwin && Boolean(viewedPictures().twin);
const viewedWindow = () => (isOnTwin() ? [0, 0, ...viewedPictures().twinSize] : wholeWindow(viewedSighting().frame));

export function startViewer() {
  viewerMap = planeMap("viewer", { minZoom: -12, maxZoom: 4, zoomControl: false }, fitViewer);
  viewerLayers = L.layerGroup().addTo(viewerMap);
  byId("twin").addEventListener("click", () => toggleViewing("showsTwin"));
  byId("close-in").addEventListener("click", () => toggleViewing("isClose"));
  byId("enlarge").addEventListener("click", toggleLarge);
  on(["selection"], () => {
    if (!selected()) return;
    byId("finding-body").scrollTop = 0;
    fill(byId("sightings"), selected().sightings.map(sightingButton));
    showSighting(0);
  });
}

export function toggleViewing(name) {
  viewing[name] = !viewing[name];
  if (selected()) showSighting(viewing.index);
}

export function toggleLarge() {
  byId("enlarge").setAttribute("aria-pressed", document.body.classList.toggle("enlarged"));
}

export function stepSighting(step) {
  const count = selected()?.sightings.length;
  if (count) showSighting((viewing.index + step + count) % count);
}

function sightingButton({ delta, score }, index) {
  const caption = kelvin(delta) || score.toFixed(2);
  const properties = { "aria-label": `Sighting ${index + 1}: ${caption}` };
  return button(() => showSighting(index), properties, closeUp(selected(), index), caption);
}

function showSighting(index) {
  viewing.index = index;
  const [finding, sighting, own] = [selected(), viewedSighting(), viewedPictures()];
  const frame = survey.frames[sighting.frame];
  viewerLayers.clearLayers();
  byId("viewer").style.aspectRatio = Math.min(frame.width / frame.height, 2);
  const url = isOnTwin() ? own.twin : own.whole;
  byId("frame-missing").hidden = Boolean(url);
  if (url) {
    const picture = L.imageOverlay(url, windowBounds(viewedWindow()), { alt: frame.name }).addTo(viewerLayers);
    picture.on("error", () => {
      if (viewerLayers.hasLayer(picture)) showWithoutFrame(picture);
    });
  }
  if (!isOnTwin()) {
    const detail = index === 0 && pictures.closeUps[finding.id];
    // It is sharper than a frame that was reduced, and stands in for one that is missing.
    if (detail) L.imageOverlay(detail.url, windowBounds(detail.window), { zIndex: 2 }).addTo(viewerLayers);
    const box = windowBounds(aroundBox(sighting.box, Math.min(frame.width, 2000) / 250));
    for (const style of [
      { color: "#000", weight: 4, opacity: 0.6 },
      { color: BOX_COLOUR, weight: 2 },
    ]) {
      L.rectangle(box, { ...style, fill: false, interactive: false, pane: "markerPane" }).addTo(viewerLayers);
    }
  }
  const facts = [frame.time, `score ${sighting.score.toFixed(2)}`, `${index + 1} of ${finding.sightings.length}`];
  fill(
    byId("caption"),
    !isOnTwin() && scaleBar(own.span),
    el("b", {}, isOnTwin() ? own.twinName : frame.name),
    el("span", {}, facts.filter(Boolean).join(" · ")),
  );
  byId("twin").hidden = !own.twin;
  byId("twin").setAttribute("aria-pressed", isOnTwin());
  byId("close-in").setAttribute("aria-pressed", viewing.isClose);
  for (const [place, each] of [...byId("sightings").children].entries())
    each.setAttribute("aria-pressed", place === index);
  byId("sightings").scrollLeft = byId("sightings").children[index].offsetLeft - byId("sightings").clientWidth / 2;
  fitViewer();
}

function showWithoutFrame(picture) {
  viewerLayers.removeLayer(picture);
  byId("frame-missing").hidden = false;
  fitViewer();
}

function fitViewer() {
  if (!selected() || !byId("viewer").clientWidth) return;
  const { box } = viewedSighting();
  const isClose = (viewing.isClose || !byId("frame-missing").hidden) && !isOnTwin();
  const near = aroundBox(box, Math.max(32, box[2] - box[0], box[3] - box[1]));
  viewerMap.invalidateSize({ animate: false });
  viewerMap.fitBounds(windowBounds(isClose ? near : viewedWindow()), { animate: false });
}

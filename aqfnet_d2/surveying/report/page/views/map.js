// A site in its own metres, on the mosaic of its frames.
import { byId, el, fill, option } from "../dom.js";
import { counted } from "../format.js";
import { hasTemperatures, on, pictures, select, selected, state, survey } from "../state.js";
import { colouring, drawMarkers, INK } from "./markers.js";
import { BOX_COLOUR, dot, scaleBar } from "./pieces.js";
import { planeMap } from "./plane.js";

const FINGER_REACH = 20; // Pixels.
export const GAP_COLOUR = "#d6249f";

/** By site. They are loaded from the start, since printing cannot wait for them. */
export const mosaicImages = survey.sites.map(
  (_, site) =>
    pictures.mosaics[site] &&
    el("img", { src: pictures.mosaics[site].url, alt: "Mosaic of the frames", decoding: "async" }),
);
export const mapView = { site: 0, leaflet: null, colourBy: hasTemperatures ? "severity" : "class" };
export const northEast = ([east, north]) => [north, east];

let siteLayers, flightTrack, colourOfMarker;
let markersInSight = [];
let isSiteFitted = false;
let isDrawingDue = false;

export function startMap() {
  document.body.classList.toggle("has-map", survey.sites.length > 0);
  if (!survey.sites.length) return;
  const map = planeMap("map", { minZoom: -8, maxZoom: 8 }, () => {
    if (!isSiteFitted) fitSite();
    revealSelection();
  });
  mapView.leaflet = map;
  L.control.scale({ imperial: false, position: "bottomright", maxWidth: 140 }).addTo(map);
  siteLayers = L.layerGroup().addTo(map);
  flightTrack = L.polyline([], { color: "#fff", weight: 1.5, dashArray: "4 4", interactive: false });
  map.on("move zoom resize", drawMap);
  map.on("click", ({ containerPoint }) => selectAt(containerPoint));
  map.on("mousemove", (e) => byId("map").classList.toggle("over-marker", markersAt(e.containerPoint).length > 0));
  startMapTools(map);
  on(["shown"], showLegend);
  on(["selection"], revealSelection);
  showSite(0);
}

function startMapTools(map) {
  const names = survey.sites.map((site, i) => option(i, `Site ${i + 1}: ${counted(site.frameCount, "frame")}`));
  fill(byId("site"), names).hidden = names.length < 2;
  byId("site").addEventListener("change", ({ target }) => showSite(Number(target.value)));
  byId("fit").addEventListener("click", fitSite);
  byId("track").addEventListener("change", ({ target }) =>
    target.checked ? flightTrack.addTo(map) : flightTrack.remove(),
  );
  byId("colour-by").value = mapView.colourBy;
  byId("colour-by").addEventListener("change", ({ target }) => {
    mapView.colourBy = target.value;
    showLegend();
  });
}

function showSite(site) {
  mapView.site = site;
  byId("site").value = site;
  siteLayers.clearLayers();
  const { gaps, track } = survey.sites[site];
  if (mosaicImages[site])
    L.imageOverlay(mosaicImages[site], pictures.mosaics[site].bounds.map(northEast)).addTo(siteLayers);
  for (const rings of gaps) {
    const style = { color: GAP_COLOUR, weight: 1.5, fillOpacity: 0.25, interactive: false };
    L.polygon(
      rings.map((ring) => ring.map(northEast)),
      style,
    ).addTo(siteLayers);
  }
  flightTrack.setLatLngs(track.map(northEast));
  showLegend();
  fitSite();
}

function fitSite() {
  isSiteFitted = byId("map").clientWidth > 0; // On a phone, it is hidden at first.
  const bounds = L.latLngBounds(survey.sites[mapView.site].bounds.map(northEast));
  if (isSiteFitted) mapView.leaflet.fitBounds(bounds, { padding: [16, 16], maxZoom: 6, animate: false });
}

function revealSelection() {
  const finding = selected();
  if (finding?.point) {
    if (finding.site !== mapView.site) showSite(finding.site);
    const [map, place] = [mapView.leaflet, northEast(finding.point)];
    if (isSiteFitted && !map.getBounds().pad(-0.05).contains(place)) map.panTo(place, { animate: false });
  }
  drawMap();
}

export function legendItems(legend, site) {
  const item = (mark, text) => el("li", {}, mark, text);
  const span = pictures.mosaics[site]?.span;
  return [
    legend.map(([name, colour]) => item(dot(colour), name)),
    item(el("i", { class: "swatch uncovered" }), "Not covered"),
    survey.sites[site].gaps.length > 0 && item(el("i", { class: "swatch gap" }), "Gap among the frames"),
    span && item(scaleBar(span, ["#000", "#fff"])),
  ];
}

function showLegend() {
  const { legend, colourOf } = colouring(mapView.colourBy, state.shown);
  colourOfMarker = colourOf;
  const rings = state.filters.withCandidates && el("li", {}, el("i", { class: "dot hollow" }), "Under the threshold");
  const [colours, ...ground] = legendItems(legend, mapView.site);
  fill(byId("legend-items"), colours, rings, ground);
  drawMap();
}

/** One action may ask several times. */
function drawMap() {
  if (isDrawingDue) return;
  isDrawingDue = true;
  queueMicrotask(() => {
    isDrawingDue = false;
    drawMarkersInSight();
  });
}

function drawMarkersInSight() {
  const [canvas, map] = [byId("markers"), mapView.leaflet];
  const { x: width, y: height } = map.getSize();
  const size = { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) };
  if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width + 1, height + 1);
  const [origin, scale] = [map.latLngToContainerPoint([0, 0]), 2 ** map.getZoom()];
  const marker = (finding) => ({
    finding,
    x: origin.x + finding.point[0] * scale,
    y: origin.y - finding.point[1] * scale,
  });
  markersInSight = state.shown
    .filter(({ site }) => site === mapView.site)
    .map(marker)
    .filter(({ x, y }) => x >= 0 && x <= width && y >= 0 && y <= height);
  drawMarkers(context, markersInSight, colourOfMarker, state.selectedId);
  if (selected()?.site === mapView.site) drawSelection(context, marker(selected()), scale);
}

/** A ring and a number on the selected marker, within a circle of its position error. */
function drawSelection(context, { finding, x, y }, scale) {
  const rings = [
    [finding.error * scale, BOX_COLOUR, 1],
    [12, INK, 6],
    [12, BOX_COLOUR, 3],
  ];
  for (const [radius, strokeStyle, lineWidth] of rings) {
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    Object.assign(context, { strokeStyle, lineWidth }).stroke();
  }
  Object.assign(context, { font: "700 13px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  const width = context.measureText(finding.id).width + 12;
  Object.assign(context, { fillStyle: BOX_COLOUR }).fillRect(x - width / 2, y - 34, width, 18);
  Object.assign(context, { fillStyle: INK }).fillText(finding.id, x, y - 24);
}

function markersAt(point) {
  const distance = ({ x, y }) => Math.hypot(x - point.x, y - point.y);
  const near = markersInSight.filter((marker) => distance(marker) <= FINGER_REACH);
  return near.sort((first, second) => distance(first) - distance(second));
}

/** Another click on a heap of markers takes the next in it. */
function selectAt(point) {
  const near = markersAt(point);
  const heap = near.filter(({ x, y }) => Math.hypot(x - near[0].x, y - near[0].y) < 4).map(({ finding }) => finding.id);
  if (heap.length) select(heap[(heap.indexOf(state.selectedId) + 1) % heap.length]);
}

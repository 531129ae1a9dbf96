import { byId } from "../dom.js";

/** A Leaflet map of flat coordinates, which calls `onResize` whenever it has a size. */
export function planeMap(id, options, onResize) {
  const map = L.map(id, {
    crs: L.CRS.Simple,
    attributionControl: false,
    keyboard: false, // The arrow keys go through findings.
    zoomAnimation: false, // The markers' canvas could not follow it.
    zoomSnap: 0,
    wheelPxPerZoomLevel: 90,
    ...options,
  }).setView([0, 0], 0);
  new ResizeObserver(() => {
    if (!byId(id).clientWidth) return;
    map.invalidateSize({ animate: false });
    onResize();
  }).observe(byId(id));
  return map;
}

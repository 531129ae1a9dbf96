// Getting to a finding on foot.
import { byId, fill } from "../dom.js";
import { metres } from "../format.js";
import { on, selected, survey } from "../state.js";
import { mapView, northEast } from "./map.js";
import { toast } from "./toast.js";

const COMPASS = ["north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west"];
let positionWatch = null;
let ownFix, ownMarker;

/** An address that the device's own map opens. A desktop has none, so it gets a map on the web. */
export function mapAddress({ id, latitude, longitude }) {
  const [lat, lon] = [latitude.toFixed(7), longitude.toFixed(7)];
  if (/Android/.test(navigator.userAgent)) return `geo:${lat},${lon}?q=${lat},${lon}(${id})`;
  if (/iPhone|iPad|Macintosh/.test(navigator.userAgent))
    return `https://maps.apple.com/?ll=${lat},${lon}&q=Finding%20${id}`;
  return `https://www.google.com/maps/search/?api=1&query=${lat},${lon}`;
}

export function startWalking() {
  byId("locate").addEventListener("click", () => (positionWatch === null ? followPosition() : stopFollowing()));
  byId("site").addEventListener("change", showOwnPosition);
  on(["selection"], showOwnPosition);
}

function followPosition() {
  const onFix = ({ coords }) => {
    ownFix = coords;
    showOwnPosition();
  };
  const onFailure = (error) => {
    if (error.code !== error.PERMISSION_DENIED) return toast("No position yet; still trying.");
    stopFollowing();
    toast("This browser does not give the page your position. Use a finding's “Open in maps”.");
  };
  positionWatch = navigator.geolocation.watchPosition(onFix, onFailure, { enableHighAccuracy: true });
  byId("locate").setAttribute("aria-pressed", true);
}

function stopFollowing() {
  navigator.geolocation.clearWatch(positionWatch);
  positionWatch = ownFix = null;
  byId("locate").setAttribute("aria-pressed", false);
  showOwnPosition();
}

function showOwnPosition() {
  ownMarker?.remove();
  fill(byId("bearing"));
  if (!ownFix) return;
  const { origin, metresPerDegree } = survey.sites[mapView.site];
  const own = [ownFix.longitude, ownFix.latitude].map((degrees, i) => (degrees - origin[i]) * metresPerDegree[i]);
  const style = { radius: 7, color: "#fff", fillColor: "#1a73e8", fillOpacity: 1, interactive: false };
  ownMarker = L.circleMarker(northEast(own), style).addTo(mapView.leaflet);
  if (selected()?.site !== mapView.site) return;
  const [east, north] = selected().point.map((value, axis) => value - own[axis]);
  const direction = COMPASS.at(Math.round(Math.atan2(east, north) / (Math.PI / 4)));
  fill(byId("bearing"), `#${selected().id} is ${metres(Math.hypot(east, north))} to the ${direction}`);
}

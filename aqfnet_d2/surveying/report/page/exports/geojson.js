import { propertiesOf } from "../findings.js";

export function toGeoJson(findings, name, description) {
  const features = findings.map((finding) => ({
    type: "Feature",
    geometry: finding.site === null ? null : { type: "Point", coordinates: [finding.longitude, finding.latitude] },
    properties: propertiesOf(finding),
  }));
  return JSON.stringify({ type: "FeatureCollection", name, description, features });
}

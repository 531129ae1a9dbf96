// What `aqfnet survey` calls to write its files.
import { reviewedFinding, stands } from "../findings.js";
import { toCsv } from "./csv.js";
import { toGeoJson } from "./geojson.js";
import { toKml } from "./kml.js";

/** From the survey to each file's text by name, both as JSON. */
export function unreviewedExports(content) {
  const survey = JSON.parse(content);
  const findings = survey.findings.map((finding) => reviewedFinding(survey, finding)).filter(stands);
  return JSON.stringify({
    "findings.csv": toCsv(findings),
    "findings.geojson": toGeoJson(findings, survey.name, survey.accuracy),
    "findings.kml": toKml(findings, survey.name, survey.accuracy),
  });
}

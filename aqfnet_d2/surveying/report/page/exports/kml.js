import { PLAIN_COLOUR, SEVERITY_COLOURS } from "../colours.js";
import { propertiesOf } from "../findings.js";

const NOT_IN_XML = /[^\t\n\r\u0020-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu;
const ENTITIES = { "&": "&amp;", "<": "&lt;", ">": "&gt;" };

const asXml = (text) => text.replace(NOT_IN_XML, "\ufffd").replace(/[&<>]/g, (mark) => ENTITIES[mark]);

export function toKml(findings, name, description) {
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    '<kml xmlns="http://www.opengis.net/kml/2.2"><Document>',
    `<name>${asXml(name)}</name><description>${asXml(description)}</description>`,
    ...Object.entries({ ...SEVERITY_COLOURS, unrated: PLAIN_COLOUR }).map(kmlStyle),
    ...findings.map(placemark),
    "</Document></kml>\n",
  ].join("\n");
}

function kmlStyle([name, colour]) {
  const opaqueBgr = `ff${colour.match(/\w\w/g).reverse().join("")}`;
  return `<Style id="${name}"><IconStyle><color>${opaqueBgr}</color></IconStyle></Style>`;
}

function placemark(finding) {
  const isPlaced = finding.site !== null;
  // Viewers render data values as HTML, so those are escaped for that as well as for XML.
  const data = Object.entries(propertiesOf(finding))
    .filter(([, value]) => value !== null && value !== "")
    .map(([key, value]) => `<Data name="${key}"><value>${asXml(asXml([value].flat().join("; ")))}</value></Data>`);
  const coordinates = isPlaced && `${finding.longitude.toFixed(7)},${finding.latitude.toFixed(7)}`;
  return [
    `<Placemark><name>${finding.id}: ${asXml(finding.class)}${isPlaced ? "" : " (unplaced)"}</name>`,
    `<styleUrl>#${finding.severity ?? "unrated"}</styleUrl>`,
    `<ExtendedData>${data.join("")}</ExtendedData>`,
    isPlaced ? `<Point><coordinates>${coordinates}</coordinates></Point>` : "",
    "</Placemark>",
  ].join("");
}

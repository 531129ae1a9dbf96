// Findings as reviewed, and the one table of their fields that filters, sorting and exports all read.

export const SEVERITIES = ["high", "medium", "low"];
export const UNREVIEWED = "unreviewed";
export const CONFIRMED = "confirmed";
export const REJECTED = "rejected";

const NO_DECISION = { status: UNREVIEWED, class: null, severity: null, note: "" };

export function reviewedFinding(survey, finding, decision = NO_DECISION) {
  const frames = finding.sightings.map((sighting) => survey.frames[sighting.frame]);
  return {
    ...finding,
    decision,
    status: decision.status,
    class: decision.class ?? finding.detectedClass,
    severity: decision.severity ?? finding.suggestedSeverity,
    note: decision.note,
    frameNames: frames.map((frame) => frame.name),
    time: frames[0].time,
  };
}

/** Whether it is listed only on request: it scores under the threshold, and nobody has confirmed it. */
export const isCandidate = (finding) => Boolean(finding.underThreshold) && finding.status !== CONFIRMED;

/** Whether it belongs in what is handed over. */
export const stands = (finding) => finding.status !== REJECTED && !isCandidate(finding);

const field = (key, label, kind, read) => ({ key, label, kind, read });

/** `key` names it in exports. `kind` says how it is filtered: as a "range", "time", "choice" or "text". */
export const FIELDS = [
  field("id", "Number", "range", (f) => f.id),
  field("class", "Class", "choice", (f) => f.class),
  field("score", "Score", "range", (f) => f.score),
  field("latitude", "Latitude", "range", (f) => f.latitude),
  field("longitude", "Longitude", "range", (f) => f.longitude),
  field("placed", "On the map", "choice", (f) => f.site !== null),
  field("sightings", "Sightings", "range", (f) => f.sightings.length),
  field("frames", "Frames", "text", (f) => f.frameNames),
  field("temperature_c", "Temperature, °C", "range", (f) => f.temperature),
  field("reference_c", "Reference, °C", "range", (f) => f.reference),
  field("delta_t_k", "ΔT, K", "range", (f) => f.delta),
  field("suggested_severity", "Suggested severity", "choice", (f) => f.suggestedSeverity),
  field("position_error_m", "Position error, m", "range", (f) => f.error),
  field("placed_by", "Placed by", "choice", (f) => f.placedBy),
  field("site", "Site", "choice", (f) => (f.site === null ? null : f.site + 1)),
  field("time", "Time", "time", (f) => f.time),
  field("review", "Review", "choice", (f) => f.status),
  field("severity", "Severity", "choice", (f) => f.severity),
  field("detected_class", "Detected class", "choice", (f) => f.detectedClass),
  field("note", "Note", "text", (f) => f.note),
];

export const FIELD = Object.fromEntries(FIELDS.map((each) => [each.key, each]));

export const propertiesOf = (finding) => Object.fromEntries(FIELDS.map(({ key, read }) => [key, read(finding)]));

/** The survey numbers findings from the worst down, but an inspector may have set another severity. */
export function worstFirst(first, second) {
  const rank = ({ severity }) => (severity ? SEVERITIES.indexOf(severity) : SEVERITIES.length);
  return isCandidate(first) - isCandidate(second) || rank(first) - rank(second) || first.id - second.id;
}

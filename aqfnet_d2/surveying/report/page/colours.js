// The markers' colours, the same on the map, in lists, on paper and in KML.

export const SEVERITY_COLOURS = { high: "#f0392f", medium: "#ff9f1a", low: "#f5e642" };
export const STATUS_COLOURS = { unreviewed: "#ffffff", confirmed: "#2fd071", rejected: "#8a939e" };
export const PLAIN_COLOUR = "#35c7f0";

const CLASS_COLOURS = [PLAIN_COLOUR, "#ff6fd8", "#9be83a", "#b18cff", "#ffc38a", "#3ee6c4", "#6d8dff", "#ff8080"];

export const classColour = (index) => CLASS_COLOURS[index] ?? `hsl(${(index * 137.5) % 360} 80% 65%)`;

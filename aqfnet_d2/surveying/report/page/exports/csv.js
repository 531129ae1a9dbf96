import { FIELDS } from "../findings.js";

const BYTE_ORDER_MARK = "\ufeff"; // Without it, Excel does not read UTF-8.

export function toCsv(findings) {
  const rows = [FIELDS.map(({ key }) => key), ...findings.map((finding) => FIELDS.map(({ read }) => read(finding)))];
  return BYTE_ORDER_MARK + rows.map((row) => `${row.map(csvCell).join(",")}\r\n`).join("");
}

function csvCell(value) {
  if (value === null) return "";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value === "number") return String(value);
  const text = Array.isArray(value) ? value.join("; ") : value;
  // A spreadsheet would run text that starts like a formula; an apostrophe stops it.
  const inert = /^\s*[=+\-@]/.test(text) ? `'${text}` : text;
  // Where semicolons or tabs part the cells, an unquoted one would start a cell of its own.
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

// The list of findings. Only one page of it is in the document, which keeps thousands of them quick.
const PAGE = 50;
const element = (id) => document.getElementById(id);
const { findings, path } = JSON.parse(element("data").textContent);
const hidden = new Set();
let page = 0, selected = null;

const visible = () => findings.filter((finding) => !hidden.has(finding.class));
const showOnMap = createMap(element("map"), path, findings, (finding) => {
  selected = finding;
  page = Math.floor(visible().indexOf(finding) / PAGE);
  render();
  document.querySelector("tr.selected").scrollIntoView({ block: "nearest" });
});

function framesCell(frames) {
  if (frames.length === 1) return frames[0];
  const details = document.createElement("details"), summary = document.createElement("summary");
  summary.append(`${frames[0]} and ${frames.length - 1} more`);
  details.append(summary, frames.slice(1).join(", "));
  return details;
}

function rowOf(finding) {
  const row = document.createElement("tr"), crop = Object.assign(new Image(), { src: finding.crop, alt: finding.class });
  const place = finding.placed ? [finding.latitude.toFixed(6), finding.longitude.toFixed(6)] : ["unplaced", ""];
  // `append` adds strings as text, never as markup.
  for (const cell of [finding.id, crop, finding.class, finding.score.toFixed(2), ...place, framesCell(finding.frames)]) {
    row.insertCell().append(cell);
  }
  row.classList.toggle("selected", finding === selected);
  row.onclick = () => {
    document.querySelector("tr.selected")?.classList.remove("selected");
    row.classList.add("selected");
    showOnMap(visible(), selected = finding);
  };
  return row;
}

function render() {
  const list = visible(), start = page * PAGE, end = Math.min(start + PAGE, list.length);
  element("rows").replaceChildren(...list.slice(start, end).map(rowOf));
  element("range").textContent = list.length ? `${start + 1}–${end} of ${list.length}` : "None";
  element("previous").disabled = page === 0;
  element("next").disabled = end === list.length;
  showOnMap(list, selected);
}

function turnTo(number) {
  page = number;
  render();
}

for (const header of document.querySelectorAll("th[data-key]")) {
  header.onclick = () => {
    const key = header.dataset.key, sign = header.ariaSort === "ascending" ? -1 : 1;
    document.querySelector("th[aria-sort]").ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    // Unplaced findings stay last in either direction.
    findings.sort((a, b) => (a[key] === null) - (b[key] === null) || sign * ((a[key] > b[key]) - (a[key] < b[key])));
    turnTo(0);
  };
}
for (const button of element("classes").children) {
  button.onclick = () => {
    if (!hidden.delete(button.value)) hidden.add(button.value);
    button.ariaPressed = !hidden.has(button.value);
    turnTo(0);
  };
}
element("previous").onclick = () => turnTo(page - 1);
element("next").onclick = () => turnTo(page + 1);
render();

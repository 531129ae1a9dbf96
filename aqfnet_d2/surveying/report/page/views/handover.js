// Saving and opening: the exports, the page itself, and the review.
import { undo } from "../actions.js";
import { byId, el, fill } from "../dom.js";
import { toCsv } from "../exports/csv.js";
import { toGeoJson } from "../exports/geojson.js";
import { toKml } from "../exports/kml.js";
import { toLabels } from "../exports/labels.js";
import { UNREVIEWED } from "../findings.js";
import { counted, grouped } from "../format.js";
import { COVER_FIELDS, parseReview, reviewText } from "../review/file.js";
import { isFiltered, on, pictures, review, siteName, standing, state, survey, untouchedPage } from "../state.js";
import { toast } from "./toast.js";

let savedEntries = review.entries;

export const handsOverShown = () => isFiltered() && byId("scope-shown").checked;
export const handedOver = () => (handsOverShown() ? [...state.shown].sort((a, b) => a.id - b.id) : standing());

export function startHandover() {
  const clicks = {
    "hand-over": openHandover,
    "save-csv": () => download("findings.csv", toCsv(handedOver())),
    "save-geojson": () => download("findings.geojson", toGeoJson(handedOver(), siteName(), survey.accuracy)),
    "save-kml": () => download("findings.kml", toKml(handedOver(), siteName(), survey.accuracy)),
    "save-labels": () => download("labels.json", toLabels(survey, review.findings, review.strays)),
    "save-page": () => saveReview("reviewed.html", reviewedPage()),
    "save-review": () => saveReview("review.json", reviewText(survey.name, review.entries)),
    "open-review": () => byId("review-file").click(),
  };
  for (const [id, listener] of Object.entries(clicks)) byId(id).addEventListener("click", listener);
  byId("review-file").addEventListener("change", openReview);
  fill(byId("cover"), Object.entries(COVER_FIELDS).map(coverField));
  const isBeside = (url) => url && !url.startsWith("data:");
  byId("needs-frames").hidden = !Object.values(pictures.frames).some((f) => isBeside(f.whole) || isBeside(f.twin));
  on(["shown"], () => byId("handover").open && showHandover());
  window.addEventListener("beforeunload", (event) => {
    const saved = new Set(savedEntries);
    if (!review.isKept && review.entries.some((entry) => !saved.has(entry))) event.preventDefault();
  });
}

function coverField([key, label]) {
  const oninput = ({ target }) => review.setCover({ [key]: target.value }, `cover ${key}`);
  const properties = { id: `cover-${key}`, oninput, placeholder: key === "site" ? survey.name : null };
  return el("label", {}, label, el(key === "remarks" ? "textarea" : "input", properties));
}

function openHandover() {
  showHandover();
  byId("handover").showModal();
}

function showHandover() {
  for (const [key, text] of Object.entries(review.cover)) {
    if (key in COVER_FIELDS && byId(`cover-${key}`).value !== text) byId(`cover-${key}`).value = text;
  }
  const open = standing().filter(({ status }) => status === UNREVIEWED).length;
  fill(
    byId("scope-all-text"),
    `All ${grouped(standing().length)}, without the rejected`,
    open > 0 && `; ${grouped(open)} unreviewed`,
  );
  fill(byId("scope-shown-text"), `Only the ${grouped(state.shown.length)} that the filters show`);
  byId("scope-shown").parentNode.hidden = !isFiltered();
  if (!isFiltered()) byId("scope-all").checked = true;
  byId("save-labels").disabled = [...review.findings, ...review.strays].every(({ status }) => status === UNREVIEWED);
}

function reviewedPage() {
  const page = untouchedPage.cloneNode(true);
  page.querySelector("#review-data").textContent = JSON.stringify(review.entries).replaceAll("<", "\\u003c");
  return `<!doctype html>\n${page.outerHTML}`;
}

function saveReview(ending, text) {
  savedEntries = review.entries;
  download(ending, text);
}

function download(ending, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  el("a", { href, download: `${siteName().slice(0, 60)}-${ending}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function openReview({ target }) {
  const [file] = target.files;
  if (!file) return;
  try {
    const entries = parseReview(await file.text());
    if (entries.length && !entries.some((entry) => review.isAboutThisFlight(entry))) {
      throw new Error("it is the review of another flight");
    }
    const taken = review.merge(entries);
    const rest =
      taken < entries.length ? ` ${grouped(entries.length - taken)} were already here, or decided later.` : "";
    toast(`Took ${counted(taken, "decision")} from ${file.name}.${rest}`, taken > 0 && undo);
  } catch (error) {
    toast(`${file.name} was not opened: ${error.message}.`);
  }
  target.value = "";
}

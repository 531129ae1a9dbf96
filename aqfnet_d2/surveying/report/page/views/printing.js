// The form for a client. It is built only for printing, and holds every finding, however long the list.
import { byId, el, factList, fill } from "../dom.js";
import { CONFIRMED, REJECTED, worstFirst } from "../findings.js";
import { counted, grouped, kelvin } from "../format.js";
import { hasTemperatures, on, pictures, review, siteName, survey } from "../state.js";
import { handedOver, handsOverShown } from "./handover.js";
import { headline } from "./header.js";
import { closeUp, measurements, positionText, scaleBar, severityTag, statusTag, wholeFrame } from "./pieces.js";
import { locator, siteFigure } from "./printed_map.js";
import { countTable, methodParagraphs, omissionList } from "./summary.js";

const MOST_WITH_FRAMES = 300; // A longer form has close-ups only, to keep its size down.
const MOST_FILE_NAMES = 12;

export function startPrinting() {
  const form = byId("printed");
  const build = () => form.hasChildNodes() || fill(form, printedForm());
  window.addEventListener("beforeprint", build);
  // Not every browser waits for pictures that are added as it starts to print.
  byId("print").addEventListener("click", async () => {
    fill(form, printedForm());
    await Promise.all([...form.querySelectorAll("image, img")].map(loadedOrFailed));
    window.print();
  });
  on(["shown"], () => fill(form));
  for (const id of ["handover", "colour-by"]) byId(id).addEventListener("change", () => fill(form));
}

const loadedOrFailed = (image) =>
  new Promise((resolve) => {
    for (const type of ["load", "error"]) image.addEventListener(type, resolve);
  });

function printedForm() {
  const findings = handedOver().sort(worstFirst);
  const { client, inspector, remarks } = review.cover;
  const section = (title, ...content) => el("section", {}, el("h2", {}, title), content);
  const mapTitle = (site) => (survey.sites.length > 1 ? `Map of site ${site + 1}` : "Map");
  const hasFrames = findings.length <= MOST_WITH_FRAMES;
  return [
    el("header", {}, el("p", {}, "Inspection report"), el("h1", {}, siteName()), el("p", {}, headline())),
    factList([
      ["Client", client],
      ["Inspector", inspector],
      ["Printed", new Date().toLocaleDateString("sv")],
    ]),
    section("Summary", countTable(findings), el("p", {}, reviewSentence(findings))),
    remarks && section("Remarks", el("p", { class: "as-typed" }, remarks)),
    section("Limits of this inspection", omissionList(MOST_FILE_NAMES, true)),
    section("Flight and settings", factList(survey.particulars)),
    section("Method", methodParagraphs()),
    survey.sites.map((_, site) => el("div", { class: "whole" }, section(mapTitle(site), siteFigure(site, findings)))),
    findings.length > 0 && [
      hasFrames && section("List of findings", indexTable(findings)),
      el(
        "div",
        { class: "new-page" },
        section("Findings", ...findings.map((finding) => findingCard(finding, hasFrames))),
      ),
    ],
  ];
}

function reviewSentence(findings) {
  const count = (list, wanted) => list.filter(({ status }) => status === wanted).length;
  const rejected = count(review.findings, REJECTED) - count(findings, REJECTED);
  return [
    handsOverShown() && `This is a selection of ${counted(findings.length, "finding")}. `,
    findings.length > 0 &&
      `Confirmed by the inspector: ${grouped(count(findings, CONFIRMED))} of ${grouped(findings.length)}. `,
    rejected > 0 && `Rejected as false alarms, and left out: ${grouped(rejected)}.`,
  ];
}

function indexTable(findings) {
  const columns = [
    ["No.", (finding) => finding.id],
    ["Class", (finding) => finding.class],
    findings.some(({ severity }) => severity) && ["Severity", severityTag],
    hasTemperatures && ["ΔT", ({ delta }) => kelvin(delta)],
    ["Position", positionText],
    ["Review", statusTag],
  ].filter(Boolean);
  const row = (finding) => el("tr", {}, ...columns.map(([, cell]) => el("td", {}, cell(finding))));
  const head = el("tr", {}, ...columns.map(([name]) => el("th", {}, name)));
  return el("table", { class: "index" }, el("thead", {}, head), el("tbody", {}, findings.map(row)));
}

function findingCard(finding, hasFrames) {
  const [best] = finding.sightings;
  const own = pictures.frames[best.frame] ?? {};
  const severitySource = finding.decision.severity ? "set by the inspector" : "suggested";
  const whereabouts = [
    ["Position", positionText(finding)],
    ["Site", survey.sites.length > 1 && finding.site !== null && finding.site + 1],
    ["Frame", finding.frameNames[0]],
    ["Time", finding.time],
    ["Sightings", finding.sightings.length],
  ];
  const facts = el("div", { class: "columns" }, factList(measurements(finding)), factList(whereabouts));
  const frames = hasFrames && [
    wholeFrame(best),
    own.twin && el("img", { src: own.twin, alt: "", onerror: (event) => event.target.remove() }),
    finding.point && locator(finding),
  ];
  const severity = finding.severity && [severityTag(finding), el("small", {}, severitySource)];
  return el(
    "article",
    { class: hasFrames ? "card whole" : "card whole brief" },
    el("h3", {}, el("span", {}, `#${finding.id} ${finding.class}`), severity, statusTag(finding)),
    el("div", { class: "plates" }, closeUp(finding), frames),
    el("div", {}, scaleBar(own.span), facts, finding.note && el("p", { class: "as-typed" }, finding.note)),
  );
}

// The selected finding's facts, and the controls that correct it.
import { judge, reclassify } from "../actions.js";
import { byId, factList, fill, option } from "../dom.js";
import { CONFIRMED, REJECTED, SEVERITIES, UNREVIEWED } from "../findings.js";
import { capitalised, coordinates } from "../format.js";
import { classNames, neighbour, on, review, select, selected, selectNeighbour } from "../state.js";
import { measurements, positionText, severityTag, statusTag } from "./pieces.js";
import { showTab } from "./tabs.js";
import { toast } from "./toast.js";
import { mapAddress } from "./walking.js";

const JUDGING_BUTTONS = { confirm: CONFIRMED, reject: REJECTED };

export function startDetail() {
  const clicks = {
    previous: () => selectNeighbour(-1),
    next: () => selectNeighbour(1),
    close: () => select(null),
    "show-on-map": () => showTab("map"),
    "copy-position": copyPosition,
  };
  for (const [id, listener] of Object.entries(clicks)) byId(id).addEventListener("click", listener);
  for (const [id, status] of Object.entries(JUDGING_BUTTONS)) {
    byId(id).addEventListener("click", () => judge(selected().status === status ? UNREVIEWED : status));
  }
  byId("class").addEventListener("change", ({ target }) => {
    reclassify(target.value || prompt("Name of the new class")?.trim());
    showDetail();
  });
  byId("severity").addEventListener("change", ({ target }) =>
    review.decide([selected()], { severity: target.value || null }),
  );
  let sitting = 0;
  byId("note").addEventListener("focus", () => sitting++);
  byId("note").addEventListener("input", ({ target }) => {
    review.decide([selected()], { note: target.value }, `note ${selected().id} ${sitting}`);
  });
  on(["shown", "selection"], showDetail);
}

async function copyPosition() {
  const text = coordinates(selected());
  try {
    await navigator.clipboard.writeText(text);
    toast("Position copied");
  } catch {
    prompt("Copy the position", text);
  }
}

function showDetail() {
  const finding = selected();
  if (!finding) return;
  fill(byId("finding-title"), `#${finding.id} ${finding.class}`);
  fill(byId("finding-tags"), severityTag(finding), statusTag(finding));
  byId("previous").disabled = !neighbour(-1);
  byId("next").disabled = !neighbour(1);
  for (const [id, status] of Object.entries(JUDGING_BUTTONS))
    byId(id).setAttribute("aria-pressed", finding.status === status);
  fill(byId("history"), historyOf(finding));
  fill(byId("measurements"), factList(measurements(finding)));

  const classes = classNames().map((name, index) => option(name, index < 9 ? `${name} (${index + 1})` : name));
  fill(byId("class"), classes, option("", "New class…")).value = finding.class;
  const suggestion = option("", finding.suggestedSeverity ? `Suggested: ${finding.suggestedSeverity}` : "Unrated");
  const severities = SEVERITIES.map((name) => option(name, capitalised(name)));
  fill(byId("severity"), suggestion, severities).value = finding.decision.severity ?? "";
  if (byId("note").value !== finding.note) byId("note").value = finding.note;

  fill(byId("position"), positionText(finding), finding.placedBy && ` (${finding.placedBy})`);
  byId("position-tools").hidden = finding.site === null;
  byId("open-in-maps").hidden = finding.site === null;
  if (finding.site !== null) byId("open-in-maps").href = mapAddress(finding);
}

function historyOf({ id, class: name, detectedClass, decision }) {
  return [
    decision.isDisputed && "Earlier decisions on its sightings disagree: decide again. ",
    decision.number && decision.number !== id && `It was #${decision.number} when it was reviewed. `,
    name !== detectedClass && `Detected as ${detectedClass}.`,
  ];
}

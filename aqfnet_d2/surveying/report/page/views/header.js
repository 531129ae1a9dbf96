import { redo, undo } from "../actions.js";
import { byId, el, fill } from "../dom.js";
import { isCandidate, UNREVIEWED } from "../findings.js";
import { counted, grouped } from "../format.js";
import { on, review, siteName, standing, survey } from "../state.js";

export function startHeader() {
  byId("undo").addEventListener("click", undo);
  byId("redo").addEventListener("click", redo);
  byId("help").addEventListener("click", () => byId("keys").showModal());
  on(["shown"], showHeader);
}

/** What was found, and what was not inspected. */
export function headline() {
  const { frames, unreadCount, unplacedCount } = survey;
  const total = counted(unreadCount + frames.length, "picture");
  return [
    `${counted(standing().length, "finding")} in ${counted(frames.length, "frame")}.`,
    unreadCount > 0 && el("strong", {}, ` Not inspected: ${grouped(unreadCount)} of ${total}.`),
    unplacedCount > 0 && el("strong", {}, ` Not on the map: ${counted(unplacedCount, "frame")}.`),
  ];
}

function showHeader() {
  document.title = `Survey of ${siteName()}`;
  fill(byId("title"), siteName());
  fill(byId("headline"), headline());
  const listed = review.findings.filter((finding) => !isCandidate(finding));
  const decided = listed.filter(({ status }) => status !== UNREVIEWED).length;
  byId("progress").hidden = !listed.length;
  fill(
    byId("progress"),
    `${grouped(decided)} of ${grouped(listed.length)} reviewed`,
    el("progress", { max: listed.length, value: decided }),
  );
  byId("undo").disabled = !review.done.length;
  byId("redo").disabled = !review.undone.length;
  byId("not-kept").hidden = review.isKept;
}

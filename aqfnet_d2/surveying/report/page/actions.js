// What the buttons and the keys do.
import { UNREVIEWED } from "./findings.js";
import { counted } from "./format.js";
import { neighbour, review, select, selected, state } from "./state.js";
import { hideToast, toast } from "./views/toast.js";

/** Decides on the selected finding, and goes on to the next. */
export function judge(status) {
  const finding = selected();
  if (!finding) return;
  const next = neighbour(1);
  review.decide([finding], { status });
  if (next && status !== UNREVIEWED) select(next.id);
  toast(`#${finding.id} ${status}`, undo);
}

export function judgeAllShown(status) {
  const count = state.shown.length;
  if (!count) return;
  review.decide(state.shown, { status });
  toast(`${counted(count, "finding")} ${status}`, undo);
}

export function reclassify(name) {
  const finding = selected();
  if (!finding || !name) return;
  review.decide([finding], { class: name });
  toast(`#${finding.id} is now ${name}`, undo);
}

export const undo = () => showStep(review.undo(), "Undone");
export const redo = () => showStep(review.redo(), "Redone");

function showStep(step, word) {
  if (!step) return;
  if (step.findingId !== null) select(step.findingId);
  toast(word);
}

// A toast offers to take back the last step, so it must not outlive the next.
review.addEventListener("change", hideToast);

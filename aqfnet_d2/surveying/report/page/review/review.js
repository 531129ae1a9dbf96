// The inspector's work: decisions and the cover, with undo. It announces each "change".
import { CONFIRMED, reviewedFinding, UNREVIEWED } from "../findings.js";
import { COVER_FIELDS, entryId, frameKeysOf, isCover, isEntry } from "./file.js";
import { Matcher } from "./matching.js";
import { BrowserStorage } from "./storage.js";

export class Review extends EventTarget {
  findings = [];
  strays = []; // Decisions on boxes that this survey does not find.
  cover = {};
  isKept = true; // False once the browser has refused to store it.
  done = []; // Steps, each with the entries `before` and `after` it.
  undone = [];
  #entries = new Map();
  #storage = new BrowserStorage();
  #latest = 0;

  /** `entries` are those that the page was saved with. */
  constructor(survey, entries) {
    super();
    this.survey = survey;
    this.matcher = new Matcher(survey);
    this.#take(this.#newer(entries));
  }

  get entries() {
    return [...this.#entries.values()];
  }

  async load() {
    await this.#storage.open().catch(() => this.#lostStorage());
    await this.reload();
  }

  /** Takes in what this or another page has stored about this flight. */
  async reload() {
    const stored = await this.#storage.read().catch(() => []);
    const newer = this.#newer(stored.filter((entry) => isEntry(entry) && this.isAboutThisFlight(entry)));
    if (newer.size) this.#take(newer);
  }

  isAboutThisFlight(entry) {
    return frameKeysOf(entry).some((key) => this.matcher.hasFrame(key));
  }

  /** `change` has any of status, class, severity and note. Steps of one `burst`, as in typing, are undone together. */
  decide(findings, change, burst) {
    const time = this.#now();
    const entries = findings.map((finding) => {
      const { status, class: chosen, severity, note } = { ...finding.decision, ...change };
      // A confirmation is of the class too, whatever a later survey calls it.
      const name = chosen ?? (status === CONFIRMED ? finding.class : null);
      const { id: number, detectedClass } = finding;
      const anchors = this.matcher.anchorsOf(finding);
      return { anchors, time, number, detectedClass, status, class: name, severity, note };
    });
    this.#step(this.#newer(entries), findings.length === 1 ? findings[0].id : null, burst);
  }

  setCover(change, burst) {
    const frames = this.survey.frames.map(({ key }) => key);
    this.#step(this.#newer([{ frames, time: this.#now(), cover: { ...this.cover, ...change } }]), null, burst);
  }

  /** Of two decisions on one finding, the later counts. Returns how many entries were news. */
  merge(entries) {
    const newer = this.#newer(entries);
    if (newer.size) this.#step(newer, null);
    return newer.size;
  }

  undo() {
    return this.#move(this.done, this.undone, "before");
  }

  redo() {
    return this.#move(this.undone, this.done, "after");
  }

  #move(from, to, side) {
    const step = from.pop();
    if (step) {
      to.push(step);
      this.#store(step[side]);
    }
    return step;
  }

  #step(after, findingId, burst) {
    const last = this.done.at(-1);
    if (burst && last?.burst === burst) last.after = after;
    else {
      const before = new Map([...after.keys()].map((id) => [id, this.#entries.get(id)]));
      this.done.push({ before, after, findingId, burst });
    }
    this.undone = [];
    this.#store(after);
  }

  /** Later than every entry, even one from a machine whose clock is ahead. */
  #now() {
    return Math.max(Date.now(), this.#latest + 1);
  }

  #newer(entries) {
    const pairs = entries.map((entry) => [entryId(entry), entry]);
    return new Map(pairs.filter(([id, entry]) => entry.time > (this.#entries.get(id)?.time ?? -Infinity)));
  }

  #store(entries) {
    this.#storage.write(entries).catch(() => this.#lostStorage());
    this.#take(entries);
  }

  #lostStorage() {
    this.isKept = false;
    this.dispatchEvent(new Event("change"));
  }

  #take(entries) {
    for (const [id, entry] of entries) {
      if (entry) this.#entries.set(id, entry);
      else this.#entries.delete(id);
      this.#latest = Math.max(this.#latest, entry?.time ?? 0);
    }
    const { survey } = this;
    const own = this.entries.filter((entry) => this.isAboutThisFlight(entry));
    const { byFinding, unmatched } = this.matcher.resolve(own.filter((entry) => !isCover(entry)));
    this.findings = survey.findings.map((finding, index) => {
      const [known, decision] = [this.findings[index], byFinding.get(finding.id)];
      const isUnchanged = known && (decision ? known.decision === decision : !known.decision.anchors);
      return isUnchanged ? known : reviewedFinding(survey, finding, decision);
    });
    this.strays = this.#inThisSurvey(unmatched.filter(({ status, note }) => status !== UNREVIEWED || note));
    const [latestCover] = own.filter(isCover).sort((first, second) => second.time - first.time);
    this.cover = latestCover?.cover ?? Object.fromEntries(Object.keys(COVER_FIELDS).map((key) => [key, ""]));
    this.dispatchEvent(new Event("change"));
  }

  #inThisSurvey(decisions) {
    const indices = new Map(this.survey.frames.map(({ key }, index) => [key, index]));
    return decisions.map((decision) => ({
      ...decision,
      class: decision.class ?? decision.detectedClass,
      sightings: decision.anchors
        .filter(([key]) => indices.has(key))
        .map(([key, ...box]) => ({ frame: indices.get(key), box })),
    }));
  }
}

// An operation's report, and the reviewer's edits on their way to the service.

import { jobUrl, requestJson } from "./api.js";
import { clearNotice } from "./notice.js";

/** Fires `change` when `segments`, `editing` or `saving` change, and `report` after a save. */
export class Corrections extends EventTarget {
  editing = false;
  saving = false;
  #url;
  #earlier = [];
  #unsent = null;

  constructor(job) {
    super();
    this.#url = `${jobUrl(job.id)}/corrections`;
    this.report = job.report;
    this.segments = job.report.phases;
  }

  get corrected() {
    return this.report.phases.some((segment) => segment.corrected);
  }

  get canUndo() {
    return this.#earlier.length > 0;
  }

  toggleEditing() {
    this.editing = !this.editing;
    this.#changed();
  }

  async apply(segments) {
    this.#earlier.push(this.segments);
    await this.#save(segments);
  }

  async undo() {
    await this.#save(this.#earlier.pop());
  }

  /** One request at a time, so that the last edit is the one that stays. */
  async #save(segments) {
    const busy = this.saving;
    this.segments = this.#unsent = segments;
    this.saving = true;
    this.#changed();
    if (busy) return;
    clearNotice();
    try {
      while (this.#unsent) {
        const phases = this.#unsent.map(({ name, start_s, end_s }) => ({ name, start_s, end_s }));
        this.#unsent = null;
        const headers = { "Content-Type": "application/json" };
        const options = { method: "PUT", headers, body: JSON.stringify({ phases }) };
        this.report = (await requestJson(this.#url, options)).report;
      }
    } catch (error) {
      error.message = `The correction was not saved. ${error.message}`;
      throw error;
    } finally {
      // What is shown is then what the service holds, whether or not the save went through.
      this.segments = this.report.phases;
      this.saving = false;
      this.#changed();
      this.dispatchEvent(new Event("report"));
    }
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}

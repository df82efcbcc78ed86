// The language of the user's page. The host's server does not know it, so the page tells us with each call.

import { worded } from "../page/phrases.js";
import { withLabels } from "../page/strings.js";

const ALWAYS_FITS = 40; // bytes, which follow a text's width better than characters do

export class Language {
  #id = "en";
  #hasPage = false;
  /** @type {Set<() => void>} */
  #watchers = new Set();

  /** @param {string | null} tag as in `<html lang>` */
  set(tag) {
    const id = tag?.split("-")[0];
    this.#hasPage = true;
    if (!id || id === this.#id) return;
    this.#id = id;
    for (const watcher of this.#watchers) watcher();
  }

  /**
   * @param {() => void} watcher
   * @returns {() => void} stops the watching
   */
  watch(watcher) {
    this.#watchers.add(watcher);
    return () => void this.#watchers.delete(watcher);
  }

  /**
   * A command's answer. The chat cuts a long row short, and lets it be opened only if it has a line break.
   * @param {string} kind
   * @param {import("../page/phrases.js").Phrase[]} lines
   */
  reply(kind, ...lines) {
    const text = this.tell(...lines);
    return { kind, text: text.includes("\n") || Buffer.byteLength(text) <= ALWAYS_FITS ? text : `${text}\n` };
  }

  /** @param {import("../page/phrases.js").Phrase[]} lines */
  tell(...lines) {
    // Only a cause names settings; another line may quote the user. With no page, the keys are what they edit.
    const told = lines.map((line) => {
      const text = worded(line, this.#id);
      return this.#hasPage && line.values?.cause ? withLabels(text, this.#id) : text;
    });
    return told.join("\n");
  }

  /**
   * @param {string} code
   * @param {string} message
   * @param {Record<string, unknown>} [values]
   */
  say(code, message, values) {
    return this.tell({ code, message, values });
  }
}

// The language of the user's page. The host's server does not know it, so the page tells us with each call.

import { worded } from "../page/phrases.js";

export class Language {
  #id = "en";
  /** @type {Set<() => void>} */
  #watchers = new Set();

  /** @param {string | null} tag as in `<html lang>` */
  set(tag) {
    const id = tag?.split("-")[0];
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

  /** @param {import("../page/phrases.js").Phrase[]} lines */
  tell(...lines) {
    return lines.map((line) => worded(line, this.#id)).join("\n");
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

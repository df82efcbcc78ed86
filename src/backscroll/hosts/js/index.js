// What every host's adapter runs on: a Python environment, the sidecar in it, and calls in both directions.

export { CONTRACT, Engine, isFirstCopy, TOOL } from "./engine.js";
export { Environment } from "./environment.js";
export { CodedError, messageOf, phraseOf } from "./peer.js";
export { Sidecar } from "./sidecar.js";

/** @typedef {import("./engine.js").Edits} Edits */
/** @typedef {import("./engine.js").Session} Session */
/** @typedef {import("./peer.js").Handlers} Handlers */
/** @typedef {import("./peer.js").Phrase} Phrase */

// Asking the host, whose page holds ours in a frame, for a fork. Only a host can make one.

import { button } from "./dom.js";
import { say } from "./words.js";

const canFork = new URLSearchParams(location.search).get("fork") === "ask";

/** @param {number | null} seq of the compaction's checkpoint, in the host's log */
export function forkButton(seq) {
  const fork = () => window.parent.postMessage({ forkBefore: seq }, location.origin);
  return canFork && seq !== null && button(say("fork"), fork);
}

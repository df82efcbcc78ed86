// A session's status, polled: a standing stream per tab would use up the browser's connections.

import { call, React } from "./host.js";

const BUSY_MS = 400;
const QUIET_MS = 1500;

/** @typedef {import("./phrases.js").Phrase} Phrase */

/**
 * @typedef {object} Status
 * @property {Phrase} [off] why Backscroll is not in charge; then nothing else is set
 * @property {{ trigger: string, queued: boolean, done: number, total: number, phase: string } | null} [job]
 * @property {{ ended: number, trigger: string, is_cancelled: boolean, report: Record<string, any> | null } | null} [last]
 * @property {string} [model] the session's own
 * @property {{ cause: Phrase, job: string, model?: string | null, dismissed?: boolean } | null} [error]
 * @property {Phrase | null} [problem]
 * @property {boolean} [implausible]
 * @property {string | null} [summaryModel]
 * @property {{ state: "stale" } | { state: "ready", text: string, before: number, after: number, hasMovedOn: boolean }
 *   | null} [preview]
 * @property {boolean} [hasCheckpoint]
 * @property {boolean} [hasDigest]
 * @property {number | null} [estimate]
 * @property {number | null} [window]
 */

export function useIsVisible() {
  const subscribe = React.useCallback((/** @type {() => void} */ changed) => {
    document.addEventListener("visibilitychange", changed);
    return () => document.removeEventListener("visibilitychange", changed);
  }, []);
  return React.useSyncExternalStore(subscribe, () => !document.hidden);
}

/**
 * @param {string} session
 * @param {boolean} isWatched
 * @param {unknown} occasion a change of it asks again at once
 */
export function useStatus(session, isWatched, occasion) {
  const [status, setStatus] = React.useState(/** @type {Status | null} */ (null));
  const turns = React.useRef({ sent: 0, shown: 0 });

  // Every method answers with the status.
  const send = React.useCallback(
    async (/** @type {string} */ method, params = {}) => {
      const turn = ++turns.current.sent;
      const answer = await call("session", { session, method, ...params }).catch((error) => ({ off: error.phrase }));
      if (turn < turns.current.shown) return;
      turns.current.shown = turn;
      setStatus(answer);
    },
    [session],
  );

  React.useEffect(() => {
    if (isWatched && occasion !== undefined) void send("status");
  }, [send, isWatched, occasion]);

  React.useEffect(() => {
    if (!isWatched || !status) return;
    const timer = setTimeout(() => send("status"), status.job ? BUSY_MS : QUIET_MS);
    return () => clearTimeout(timer);
  }, [send, isWatched, status]);

  return { status, send };
}

/** @param {number} tokens */
export function short(tokens) {
  return new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format(tokens);
}

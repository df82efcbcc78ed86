// The explorer, as a tab of the conversation. It is the page that `backscroll explore` serves, in a frame.

import { call, h, React } from "./host.js";

const DARK = "data-ds-dark-theme";
const currentTheme = () => (document.body.hasAttribute(DARK) ? "dark" : "light");

/** @param {{ ctx: Context, sessionId: string, t: Translate }} props */
export function Explorer({ ctx, sessionId, t }) {
  const frame = React.useRef(/** @type {HTMLIFrameElement | null} */ (null));
  const lang = t("lang");
  const [query] = React.useState(
    () => new URLSearchParams({ session: sessionId, lang, theme: currentTheme(), pins: "edit", fork: "ask" }),
  );

  React.useEffect(() => {
    const tell = () => frame.current?.contentWindow?.postMessage({ lang, theme: currentTheme() }, location.origin);
    const observer = new MutationObserver(tell);
    observer.observe(document.body, { attributeFilter: [DARK] });
    tell();
    return () => observer.disconnect();
  }, [lang]);

  const [failure, setFailure] = React.useState("");
  React.useEffect(() => {
    let isForking = false; // a double click makes one fork
    const listen = async (/** @type {MessageEvent} */ { source, origin, data }) => {
      if (source !== frame.current?.contentWindow || origin !== location.origin) return;
      if (isForking || data?.forkBefore === undefined) return;
      isForking = true;
      try {
        setFailure((await openFork(ctx, sessionId, data.forkBefore)) ? "" : t("fork.unknown"));
      } catch (/** @type {any} */ error) {
        setFailure(t("fork.failed", { cause: error.message }));
      }
      isForking = false;
    };
    window.addEventListener("message", listen);
    return () => window.removeEventListener("message", listen);
  }, [ctx, sessionId, t]);

  return h(
    React.Fragment,
    null,
    failure && h("p", { className: "bs-error", role: "alert" }, failure),
    h("iframe", { ref: frame, className: "bs-explorer", title: t("tab"), src: `api/backscroll/explorer?${query}` }),
  );
}

/**
 * DSH cannot undo a compaction, but a fork from before it has the view as it was. False if it finds no such compaction.
 * @param {Context} ctx
 * @param {string} sessionId
 * @param {number} seq of the checkpoint
 */
async function openFork(ctx, sessionId, seq) {
  const { atSeq } = await call("forkPoint", { session: sessionId, seq });
  if (atSeq === null) return false;
  ctx.get("uiWorkspace").openSession(await ctx.get("sessions").fork({ sessionId, atSeq, increaseTitle: true }));
  return true;
}

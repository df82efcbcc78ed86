// The explorer, as a tab of the conversation. It is the page that `backscroll explore` serves, in a frame.

import { h, React } from "./host.js";

const DARK = "data-ds-dark-theme";
const currentTheme = () => (document.body.hasAttribute(DARK) ? "dark" : "light");

/** @param {{ sessionId: string, t: Translate }} props */
export function Explorer({ sessionId, t }) {
  const frame = React.useRef(/** @type {HTMLIFrameElement | null} */ (null));
  const lang = t("lang");
  const [query] = React.useState(
    () => new URLSearchParams({ session: sessionId, lang, theme: currentTheme(), pins: "edit" }),
  );

  React.useEffect(() => {
    const tell = () => frame.current?.contentWindow?.postMessage({ lang, theme: currentTheme() }, location.origin);
    const observer = new MutationObserver(tell);
    observer.observe(document.body, { attributeFilter: [DARK] });
    tell();
    return () => observer.disconnect();
  }, [lang]);

  return h("iframe", {
    ref: frame,
    className: "bs-explorer",
    title: t("tab"),
    src: `api/backscroll/explorer?${query}`,
  });
}

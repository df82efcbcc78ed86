// Fills the host's slots.

import { Explorer } from "./explorer.js";
import { call, h } from "./host.js";
import { Ring } from "./ring.js";
import { SettingsPage } from "./settings.js";
import { WhenReady } from "./start.js";
import { STRINGS } from "./strings.js";

const ID = "backscroll";

/** @param {Context} ctx */
export function apply(ctx) {
  ctx.effect(() => ctx.locale.register(ID, STRINGS));
  ctx.effect(() => {
    const href = new URL("style.css", import.meta.url).href;
    const link = Object.assign(document.createElement("link"), { rel: "stylesheet", href });
    document.head.append(link);
    return () => link.remove();
  });
  // Commands answer from the host's server, which has no other way to know the language.
  ctx.effect(() => {
    const tell = () => void call("language").catch(() => {});
    const observer = new MutationObserver(tell);
    observer.observe(document.documentElement, { attributeFilter: ["lang"] });
    tell();
    return () => observer.disconnect();
  });
  const t = ctx.locale.bind(ID);

  /**
   * @param {string} name
   * @param {(props: any) => unknown} component
   * @param {object} [options]
   */
  const fill = (name, component, options) =>
    ctx.slots.inject(name, () => ctx.slots.register({ name, id: ID, order: 50, locale: ID, ...options }, component));

  const whenReady = (/** @type {unknown} */ page) => h(WhenReady, { t }, page);

  // Keyed, so that a switch of session leaves nothing of the last one.
  fill("conversation.composer.dock", ({ sessionId }) => h(Ring, { key: sessionId, sessionId, t }));
  fill("conversation.view", ({ sessionId }) => whenReady(h(Explorer, { key: sessionId, ctx, sessionId, t })), {
    label: () => t("tab"),
  });
  fill("settings.section", () => whenReady(h(SettingsPage, { t })), { label: () => "Backscroll" });
}

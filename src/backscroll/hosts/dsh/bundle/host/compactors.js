// Other compaction plugins. While one is loaded, Backscroll stands aside and leaves it the names that both use.

import { off } from "../page/phrases.js";

const LOSSLESS = "dsh-lossless-context";
const SAVIOUR = "dsh-compact-saviour";
const ROW_IDS = {
  [LOSSLESS]: "lossless-context-settings",
  [SAVIOUR]: "dsh-compact-saviour",
  "dsh-compaction-weave": "compaction-weave-gate",
};

/** @type {WeakSet<Function>} */
const ownTools = new WeakSet();

/**
 * The packages of those that are loaded, or about to be.
 * @param {Context} ctx
 */
export function otherCompactors(ctx) {
  const entries = [...(ctx.get("loader")?.entries() ?? [])];
  const isLoaded = (/** @type {string[]} */ [name, id]) =>
    entries.some((entry) => (entry.options.id === id || entry.options.name?.split("/")[0] === name) && !entry.disabled);
  return Object.entries(ROW_IDS)
    .filter(isLoaded)
    .map(([name]) => name);
}

/**
 * The answer to give in the sidecar's place, if Backscroll must stand aside.
 * @param {Context} ctx
 * @param {Agent} [agent]
 */
export function standingAside(ctx, agent) {
  const plugins = otherCompactors(ctx).join(", ");
  if (plugins) {
    const message = `another compaction plugin is loaded; remove ${plugins} on DSH's plugin page`;
    return off("off.other_compactor", message, { plugins });
  }
  // Our checkpoints would send the model to a tool that knows nothing of them.
  const tool = ctx.get("tools")?.get("lcm_recall", agent);
  if (tool && !ownTools.has(tool.execute)) {
    return off("off.other_recall", "another plugin provides lcm_recall; remove that plugin on DSH's plugin page");
  }
}

/**
 * Registers the tool once the host's plugins have loaded, since the second to register a name fails.
 * @param {Context} ctx
 * @param {Record<string, any>} tool
 */
export function offerRecall(ctx, tool) {
  ownTools.add(tool.execute);
  const claim = share(ctx, LOSSLESS, () => (ctx.tools.get(tool.name) ? undefined : ctx.tools.register(tool)));
  ctx.get("loader")?.await().then(claim, claim);
}

/**
 * @param {Context} ctx
 * @param {object} service
 */
export function offerRoutes(ctx, service) {
  share(ctx, SAVIOUR, () => (ctx.get("compactionRoutes") ? undefined : ctx.provide("compactionRoutes", service)))();
}

/**
 * Holds a name only while `owner` is not loaded. Returns the function that tries to take it.
 * @param {Context} ctx
 * @param {string} owner
 * @param {() => (() => unknown) | undefined} take gives the disposer, or nothing if the name is in use
 */
function share(ctx, owner, take) {
  /** @type {(() => unknown) | undefined} */
  let release;
  let isUnloaded = false;
  const claim = () => {
    if (!release && !isUnloaded && !otherCompactors(ctx).includes(owner)) release = take();
  };
  const giveWay = () => {
    if (!release || !otherCompactors(ctx).includes(owner)) return;
    release();
    release = undefined;
  };
  ctx.effect(() => () => {
    isUnloaded = true;
  });
  ctx.on("internal/plugin", giveWay, { global: true }); // before the new plugin runs
  ctx.on("agent/created", claim);
  ctx.on("agent/status", claim);
  return claim;
}

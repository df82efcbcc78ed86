// Backscroll's extension for pi. It relays pi's hooks to the engine, which makes the decisions.

import { basename } from "node:path";
import { VERSION } from "@earendil-works/pi-coding-agent";
import { Engine, isFirstCopy, TOOL } from "../../js/index.js";
import { compactionOf, copies, edited } from "./edits.js";
import { complete, failureOf, modelInfo, usageOf } from "./models.js";

const NAME = "backscroll";

/** @param {any} pi */
export default function backscroll(pi) {
  if (!isFirstCopy("extension")) return;
  /** @type {Context | undefined} that of the open session; one that has ended throws when it is read */
  let current;
  /** @type {{ edits?: import("./edits.js").Edits, tip: string | null } | undefined} */
  let lastRequest;
  /** @type {string | undefined} the id of a refused reply, whose request the engine has made smaller */
  let toRetry;

  const engine = new Engine({
    title: "pi",
    module: "backscroll.hosts.pi.sidecar",
    version: VERSION,
    tested: { from: "1.11.0", below: "2.0.0" },
    handlers: {
      modelInfo: (params) => modelInfo(current, params),
      complete: (params, signal) => complete(current, params, signal),
    },
    onStatus: (_, text) => current?.ui.setStatus(NAME, text || undefined),
    onOff: (message) => current && tell(current, message, "warning"),
  });

  /** @param {Context} ctx */
  const sessionOf = (ctx) => factsOf(pi, ctx);

  /**
   * A hook for the sessions that we can serve. The others are left to stock pi.
   * @param {string} name
   * @param {(event: any, ctx: Context) => unknown} hook
   */
  const on = (name, hook) =>
    pi.on(name, (/** @type {any} */ event, /** @type {Context} */ ctx) =>
      whyStock(ctx) ? undefined : hook(event, ctx),
    );

  pi.on("session_start", (/** @type {any} */ _, /** @type {Context} */ ctx) => {
    current = ctx;
    const reason = whyStock(ctx);
    if (!reason) void engine.open(sessionOf(ctx));
    else if (ctx.hasUI && ctx.model) tell(ctx, reason, "info");
  });

  pi.on("session_shutdown", () => {
    current = undefined;
    engine.stop();
  });

  on("context", async ({ messages }, ctx) => {
    const edits = await engine.beforeRequest(sessionOf(ctx), ctx.signal);
    lastRequest = { edits, tip: ctx.sessionManager.getLeafId() };
    return edits && { messages: edited(messages, projectionOf(ctx), edits) };
  });

  on("turn_end", async ({ message, messageEntryId, entries }, ctx) => {
    toRetry = undefined;
    if (!lastRequest?.edits) return;
    if (message.stopReason === "error") {
      const { retry } = await engine.afterReply(sessionOf(ctx), { failure: failureOf(message) });
      if (retry) toRetry = messageEntryId;
    } else if (message.stopReason !== "aborted") {
      void engine.afterReply(sessionOf(ctx), { usage: usageOf(message) });
    }
    const { edits, tip } = lastRequest;
    const added = edits.checkpoint || Object.keys(edits.changed).length ? copies(projectionOf(ctx), edits, tip) : [];
    return added.length ? { entries: [...entries, ...added] } : undefined;
  });

  on("agent_before_settle", ({ entries }) => {
    const targetId = toRetry;
    toRetry = undefined;
    return targetId && { entries: [...entries, { type: "context_edit", targetId, replacement: null }], continue: true };
  });

  on("agent_settled", (_, ctx) => void engine.idle({ ...sessionOf(ctx), idle: true }));

  on("session_before_compact", async ({ reason, customInstructions, preparation, signal }, ctx) => {
    if ((engine.off && lastRequest && !lastRequest.edits) || !(await engine.start())) return;
    if (reason === "threshold" || toRetry) return { cancel: true };
    const { ok, text } = await engine.compact(sessionOf(ctx), customInstructions ?? "", signal);
    tell(ctx, text, ok ? "info" : "error");
    const edits = ok && (await engine.beforeRequest(sessionOf(ctx), signal));
    const compaction = edits && compactionOf(projectionOf(ctx), edits, ctx.sessionManager.getLeafId());
    return compaction ? { compaction: { ...compaction, tokensBefore: preparation.tokensBefore } } : { cancel: true };
  });

  pi.registerTool({
    ...TOOL,
    label: "Recall",
    /** @type {(id: string, args: object, signal: AbortSignal, onUpdate: unknown, ctx: Context) => Promise<object>} */
    execute: async (_id, args, signal, _onUpdate, ctx) => {
      const text = whyStock(ctx) ?? (await engine.recall(sessionOf(ctx), args, signal));
      return { content: [{ type: "text", text }], details: {} };
    },
  });

  pi.registerCommand(NAME, {
    description: "Backscroll's status; or compact [FOCUS], pin TEXT, unpin ID, explore",
    handler: async (/** @type {string} */ words, /** @type {Context} */ ctx) =>
      tell(ctx, whyStock(ctx) ?? (await engine.command(sessionOf(ctx), words)), "info"),
  });
}

/** @param {Context} ctx */
function whyStock({ sessionManager, model }) {
  const because = "Backscroll leaves compaction to pi, because";
  if (!sessionManager.getSessionFile()) return `${because} this session is not saved.`;
  if (!model) return `${because} no model is chosen.`;
  if (model.api === "pi-virtual") return `${because} a virtual model's window is not known before a request.`;
  return undefined;
}

/**
 * @param {any} pi
 * @param {Context} ctx
 */
function factsOf(pi, ctx) {
  const { sessionManager: sessions, model } = ctx;
  const { parentSession, timestamp } = sessions.getHeader();
  const active = new Set(pi.getActiveTools());
  const tools = pi.getAllTools().filter((/** @type {any} */ tool) => active.has(tool.name));
  const declared = tools.map((/** @type {any} */ tool) => [tool.name, tool.description, tool.parameters]);
  return {
    id: sessions.getSessionId(),
    log: sessions.getSessionFile(),
    model: `${model.provider}/${model.id}`,
    tip: sessions.getLeafId() ?? "",
    overhead: ctx.getSystemPrompt() + JSON.stringify(declared),
    idle: ctx.isIdle(),
    child: !ctx.hasUI, // in print mode pi ends with the turn, so a summary begun after it would be lost
    fork: parentSession && {
      parent: basename(parentSession, ".jsonl").replace(/^[^_]*_/, ""),
      time: Date.parse(timestamp),
    },
  };
}

/** @param {Context} ctx */
function projectionOf(ctx) {
  return ctx.sessionManager.buildSessionProjection().entries;
}

/**
 * @param {Context} ctx
 * @param {string} text
 * @param {"info" | "warning" | "error"} level
 */
function tell(ctx, text, level) {
  if (ctx.hasUI) ctx.ui.notify(text, level);
  else process.stderr.write(`${text}\n`);
}

// The points of a turn at which the sidecar is asked.

import { isAgentLoopRequest } from "@deepseek-ai/dsh-llm";
import { engineOf, Wrappers } from "./engine.js";
import { restoreInstructions } from "./instructions.js";
import { messageOf } from "./runtime.js";

const TOO_LARGE = { code: "CONTEXT_WINDOW_EXCEEDED", message: "Backscroll held back a request that cannot fit." };
const FIRST = { prepend: true };

/**
 * @param {Context} ctx
 * @param {import("./bridge.js").Bridge} bridge
 */
export function hookTurns(ctx, bridge) {
  /** @type {WeakMap<Agent, Record<string, any>>} */
  const lastStep = new WeakMap();

  const wrappers = new Wrappers(async (stock, agent, trigger, signal) => {
    const step = lastStep.get(agent);
    if (!step || step.off) return stock();
    if (!step.stock) return null;
    if (trigger !== "pressure") return stock();
    try {
      const result = await stock();
      if (result) await bridge.askHoldingTurn(agent, "stockEnded", { cannotRun: false }, signal);
      restoreInstructions(agent);
      return result;
    } catch (/** @type {any} */ error) {
      const outcome = { error: messageOf(error), cannotRun: "targetKey" in Object(error) };
      if (!signal.aborted) await bridge.askHoldingTurn(agent, "stockEnded", outcome, signal);
      if (!signal.aborted) restoreInstructions(agent);
      throw error;
    }
  });
  ctx.effect(() => () => wrappers.restore());

  /** @type {Hook} */
  async function beforeStep({ agent, signal }, next) {
    wrappers.wrap(engineOf(ctx, agent));
    // While the sidecar says that it has no use for a step, the step does not wait to hear so again.
    const held = bridge.stepWanted.delete(agent) || lastStep.get(agent)?.holdNext !== false;
    if (held) lastStep.set(agent, await bridge.askHoldingTurn(agent, "step", { held }, signal));
    else void bridge.ask(agent, "step", { held }, signal).then((answer) => lastStep.set(agent, answer));
    // Before the host's own listeners, which then find nothing missing.
    if (!lastStep.get(agent)?.off && !signal.aborted) restoreInstructions(agent);
    return next();
  }

  // Only here is all of a request known: the new prompt, the tools, and the model after a switch.
  /** @type {StreamHook} */
  async function* beforeRequest(request, next) {
    const agent = isAgentLoopRequest(request) && ctx.get("agents")?.get(request.sessionId);
    const answer = agent ? await bridge.ask(agent, "beforeRequest", {}, request.signal) : {};
    if (answer.holdBack) yield { type: "finish", reason: { kind: "error", failure: TOO_LARGE } };
    else yield* next();
  }

  /** @type {Hook} */
  async function afterFailure({ agent, failure, signal }, next) {
    const heldBack = failure.message === TOO_LARGE.message;
    const answer = await bridge.askHoldingTurn(agent, "afterReply", { failure, heldBack }, signal);
    if (answer.off) lastStep.set(agent, answer);
    const decision = answer.retry ? { kind: "retry" } : await next();
    if (decision?.kind === "retry" && answer.resend) restoreInstructions(agent);
    return decision;
  }

  ctx.on("agent/pre-step", beforeStep, FIRST);
  ctx.on("llm/stream", beforeRequest, FIRST);
  ctx.on("agent/request-error", afterFailure, FIRST);
  ctx.on("agent/status", (/** @type {any} */ { agent, status }) => {
    // Deferred, since the host is still closing the turn.
    if (status === "idle") setImmediate(() => agent.status === "idle" && void bridge.ask(agent, "idle"));
  });
  ctx.on("agent/disposed", (/** @type {any} */ { agent }) => {
    bridge.call("close", { session: { id: agent.session.id } }).catch(() => {});
  });
}

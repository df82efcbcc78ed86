// Puts the message that shows the pins on the surface. The sidecar says when, and with what text.

import { createUserMessage } from "@deepseek-ai/dsh-llm";
import { replace } from "./clearing.js";
import { withImages } from "./commands.js";
import { nextModel } from "./models.js";

/**
 * @param {Context} ctx
 * @param {import("./bridge.js").Bridge} bridge
 */
export function showPins(ctx, bridge) {
  /** @param {Agent} agent @param {string | undefined} model @param {AbortSignal} signal */
  async function due(agent, model, signal) {
    const { text, images, source, replaces } = await bridge.ask(agent, "pinsDue", { model }, signal);
    if (!text) return {};
    const kept = (await withImages(ctx, text, images)).images;
    const content = [{ type: "text", text }, ...kept.map((attachment) => ({ type: "image", attachment }))];
    return { message: createUserMessage({ content, source: { kind: source } }), replaces };
  }

  // The surface must begin with the system prompt, so the first request takes its pins with the user's message.
  /** @type {Hook} */
  async function beforeFirstStep({ agent, signal }, next) {
    const step = await next();
    if (agent.session.surface.nodes.length || step.kind !== "enter" || !step.messages.length) return step;
    const { message } = await due(agent, nextModel(ctx, agent), signal);
    return message ? { ...step, messages: [message, ...step.messages] } : step;
  }

  // This follows every compaction, ours or the stock engine's, and runs again on a retry.
  /** @type {Hook} */
  async function beforeRequest({ agent, signal }, next) {
    const config = await next();
    const { session } = agent;
    if (!session.surface.nodes.length) return config;
    const { message, replaces } = await due(agent, `${config.provider}/${config.model}`, signal);
    if (message && session.surface.nodes.includes(replaces)) replace(ctx, session, replaces, "user/message", message);
    else if (message) session.append("user/message", message, { surfaceOp: "append" });
    return config;
  }

  ctx.on("agent/pre-step", beforeFirstStep);
  ctx.on("agent/request", beforeRequest, { prepend: true });
}

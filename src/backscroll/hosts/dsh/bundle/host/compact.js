// /compact. Its row in the chat is kept true for as long as its job runs.

import { engineOf } from "./engine.js";
import { messageOf } from "./runtime.js";

/** @typedef {import("./bridge.js").Bridge} Bridge */
/** @typedef {{ agent: Agent, rawInput: string, signal: AbortSignal, commandId: string }} Invocation */
/** @typedef {{ kind: string, text: string }} Reply */

/**
 * @param {Context} ctx
 * @param {Bridge} bridge
 */
export function compactCommand(ctx, bridge) {
  const { language } = bridge;
  return {
    name: "compact",
    description: language.say("compact.description", "Compact older history; lcm_recall can still return all of it"),
    input: { hint: language.say("compact.hint", "what to focus on (optional)") },
    async handler(/** @type {Invocation} */ invocation) {
      const { agent, rawInput, signal, commandId } = invocation;
      const goesOn = () => {
        const text = language.say("reply.goes_on", "The page was closed or reloaded. The compaction goes on.");
        amend(invocation, { kind: "success", text });
      };
      signal.addEventListener("abort", goesOn);
      const answer = await bridge.ask(agent, "compact", { focus: rawInput, commandId });
      signal.removeEventListener("abort", goesOn);

      const reply = answer.off ? await byStock(ctx, bridge, invocation, answer) : replyOf(bridge, answer);
      if (signal.aborted) amend(invocation, reply);
      if (answer.isQueued) void bridge.ask(agent, "jobEnded").then((end) => amend(invocation, replyOf(bridge, end)));
      return reply;
    },
  };
}

/**
 * The chat shows a command's last `command/done`. Deferred, so that ours follows the host's own.
 * @param {Invocation} invocation
 * @param {Reply} reply
 */
function amend({ agent, commandId }, reply) {
  setImmediate(() => {
    try {
      agent.session.append("command/done", { commandId, ...reply });
    } catch {
      // The session has closed, and a throw from here would end the host.
    }
  });
}

/**
 * @param {Bridge} bridge
 * @param {Record<string, any>} answer
 * @returns {Reply}
 */
function replyOf({ language }, answer) {
  if (!answer.off) return { kind: answer.kind, text: language.tell(...answer.lines) };
  const message = `The compaction did not finish, because ${answer.off.message}`;
  return { kind: "error", text: language.say("reply.unfinished", message, { reason: answer.off }) };
}

/**
 * @param {Context} ctx
 * @param {Bridge} bridge
 * @param {Invocation} invocation
 * @param {Record<string, any>} answer why Backscroll is not in charge
 * @returns {Promise<Reply>}
 */
async function byStock(ctx, { language }, { agent, signal, commandId }, answer) {
  const why = `Backscroll is not in charge, because ${answer.off.message}`;
  const reason = answer.off;
  try {
    const text = (await engineOf(ctx, agent).compactNow(agent, signal, commandId))
      ? language.say("stock.compacted", `Compacted by the stock engine. ${why}`, { reason })
      : language.say("stock.nothing", `Nothing to compact. ${why}`, { reason });
    return { kind: "success", text };
  } catch (error) {
    const detail = messageOf(error);
    const text = language.say("stock.failed", `The stock engine failed (${detail}). ${why}`, { reason, detail });
    return { kind: "error", text };
  }
}

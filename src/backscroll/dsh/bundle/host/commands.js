// lcm_recall, /compact and /backscroll.

import { offerRecall } from "./compactors.js";
import { engineOf } from "./engine.js";
import { nextModel } from "./models.js";
import { messageOf } from "./peer.js";

const PIN_COMMAND = /^(?:pin\s+(?:#(?<seq>\d+)|(?<text>\S.*))|unpin\s+(?<id>\d+))$/s;
const USAGE = "Use /backscroll pin TEXT, /backscroll pin #SEQ or /backscroll unpin ID. /backscroll lists the pins.";

/**
 * @param {Context} ctx
 * @param {import("./bridge.js").Bridge} bridge
 * @param {object} tool lcm_recall's definition
 */
export function registerCommands(ctx, bridge, tool) {
  offerRecall(ctx, {
    ...tool,
    output: {
      schema: { type: "string" },
      render: (/** @type {unknown} */ _, /** @type {string} */ text) => [{ type: "text", text }],
    },
    async execute(/** @type {unknown} */ args, /** @type {any} */ { agent, signal }) {
      const answer = await bridge.ask(agent, "recall", { arguments: args }, signal);
      if (answer.off) throw new Error(`Recall is unavailable, because ${answer.off}`);
      return answer.text;
    },
  });

  ctx.commands.register({
    name: "backscroll",
    description: "Show compaction status and pins, or pin a note so that it stays in the context",
    input: { hint: "pin TEXT, pin #SEQ or unpin ID (optional)" },
    async handler(/** @type {any} */ { agent, rawInput }) {
      if (rawInput.trim()) return changePins(ctx, bridge, agent, rawInput.trim());
      const { off, text } = await bridge.ask(agent, "status");
      return { kind: "success", text: off ? `Stock compaction is in charge here, because ${off}` : text };
    },
  });

  const compact = {
    name: "compact",
    description: "Compact older history; lcm_recall can still return all of it",
    input: { hint: "what to focus on (optional)" },
    async handler(/** @type {any} */ { agent, rawInput, signal, commandId }) {
      const { off, kind, text } = await bridge.ask(agent, "compact", { focus: rawInput, commandId });
      if (!off) return { kind, text };
      const why = `Backscroll is not in charge, because ${off}`;
      try {
        const result = await engineOf(ctx, agent).compactNow(agent, signal, commandId);
        return { kind: "success", text: `${result ? "Compacted by the stock engine" : "Nothing to compact"}. ${why}` };
      } catch (error) {
        return { kind: "error", text: `The stock engine failed (${messageOf(error)}). ${why}` };
      }
    },
  };

  // A command of the agent's own scope hides the stock one, and goes with the agent or with us.
  /** @type {Map<Agent, { dispose(): unknown }>} */
  const scopes = new Map();
  const adopt = (/** @type {Agent} */ agent) => {
    if (scopes.has(agent)) return;
    scopes.set(
      agent,
      agent.ctx.inject(["commands"], (/** @type {Context} */ scope) => void scope.commands.register(compact)),
    );
    void bridge.ask(agent, "open");
  };
  ctx.agents.list().forEach(adopt);
  ctx.on("agent/created", (/** @type {any} */ { agent }) => adopt(agent));
  ctx.on("agent/disposed", (/** @type {any} */ { agent }) => void scopes.delete(agent));
  ctx.effect(() => () => Promise.all([...scopes.values()].map((scope) => scope.dispose())));
}

/**
 * @param {Context} ctx
 * @param {import("./bridge.js").Bridge} bridge
 * @param {Agent} agent
 * @param {string} input what follows /backscroll
 */
async function changePins(ctx, bridge, agent, input) {
  const { seq, text, id } = PIN_COMMAND.exec(input)?.groups ?? {};
  if (!(seq || text || id)) return { kind: "error", text: USAGE };
  const answer = id
    ? await bridge.ask(agent, "unpin", { id: Number(id) })
    : await bridge.ask(agent, "pin", { seq: seq && Number(seq), text, model: nextModel(ctx, agent) });
  if (answer.off) return { kind: "error", text: `Pins are unavailable, because ${answer.off}` };
  if (answer.error) return { kind: "error", text: `Nothing changed: ${answer.error}.` };
  const pinned = `Pinned. It stays in the context until /backscroll unpin ${answer.id}`;
  return { kind: "success", text: id ? `Removed pin ${id}.` : pinned };
}

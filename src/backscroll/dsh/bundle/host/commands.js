// lcm_recall, /compact and /backscroll.

import { engineOf } from "./engine.js";
import { messageOf } from "./peer.js";

/**
 * @param {Context} ctx
 * @param {import("./bridge.js").Bridge} bridge
 * @param {object} tool lcm_recall's definition
 */
export function registerCommands(ctx, bridge, tool) {
  ctx.tools.register({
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
    description: "Show compaction status, the last error and the back-off",
    async handler(/** @type {any} */ { agent }) {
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

// lcm_recall, /compact and /backscroll.

import { compactCommand, endInterrupted } from "./compact.js";
import { offerRecall } from "./compactors.js";
import { nextModel } from "./models.js";

const PIN_COMMAND = /^(?:pin\s+(?:#(?<seq>\d+)|(?<text>\S.*))|unpin\s+(?<id>\d+))$/s;
const USAGE = "Use /backscroll pin TEXT, /backscroll pin #SEQ or /backscroll unpin ID. /backscroll lists the pins.";

/**
 * An image whose file is gone would fail this turn and the next, so each is read first.
 * @param {Context} ctx @param {string} text @param {object[]} attachments
 */
export async function withImages(ctx, text, attachments) {
  const reads = await Promise.allSettled(attachments.map(async (one) => ctx.get("attachments").readImage(one)));
  const images = attachments.filter((_, at) => reads[at].status === "fulfilled");
  const lost = attachments.length - images.length;
  return { text: lost ? `${text}\nImages of this event that DSH no longer has: ${lost}.` : text, images };
}

/**
 * @param {Context} ctx
 * @param {import("./bridge.js").Bridge} bridge
 * @param {{ name: string }} tool lcm_recall's definition
 */
export function registerCommands(ctx, bridge, tool) {
  offerRecall(ctx, {
    ...tool,
    output: {
      schema: {
        type: "object",
        properties: { text: { type: "string" }, images: { type: "array", items: { type: "object" } } },
      },
      render: (/** @type {unknown} */ _, /** @type {{ text: string, images: object[] }} */ { text, images }) => [
        { type: "text", text },
        ...images.map((attachment) => ({ type: "image", attachment })),
      ],
    },
    async execute(/** @type {unknown} */ args, /** @type {any} */ { agent, signal }) {
      const answer = await bridge.ask(agent, "recall", { arguments: args }, signal);
      if (answer.off) throw new Error(`Recall is unavailable, because ${answer.off.message}`);
      return withImages(ctx, answer.text, answer.images ?? []);
    },
  });

  /**
   * A command's description is fixed, so it is registered again when the language changes.
   * @param {Context} scope
   * @param {() => object} define
   */
  const register = (scope, define) => {
    let unregister = scope.commands.register(define());
    const renew = () => {
      unregister();
      unregister = scope.commands.register(define());
    };
    scope.effect(() => bridge.language.watch(renew));
  };
  register(ctx, () => statusCommand(ctx, bridge));

  // A command of the agent's own scope hides the stock one, and goes with the agent or with us.
  /** @type {Map<Agent, { dispose(): unknown }>} */
  const scopes = new Map();
  const adopt = (/** @type {Agent} */ agent) => {
    if (scopes.has(agent)) return;
    scopes.set(
      agent,
      agent.ctx.inject(["commands"], (/** @type {Context} */ scope) =>
        register(scope, () => compactCommand(ctx, bridge)),
      ),
    );
    endInterrupted(agent, bridge);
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
 */
function statusCommand(ctx, bridge) {
  const { language } = bridge;
  const description = "Show compaction status and pins, or pin a note so that it stays in the context";
  return {
    name: "backscroll",
    description: language.say("status.description", description),
    input: { hint: language.say("status.hint", "pin TEXT, pin #SEQ or unpin ID (optional)") },
    async handler(/** @type {any} */ { agent, rawInput }) {
      if (rawInput.trim()) return changePins(ctx, bridge, agent, rawInput.trim());
      const answer = await bridge.ask(agent, "status");
      if (!answer.off) return language.reply("success", ...answer.lines);
      const message = `Stock compaction is in charge here, because ${answer.off.message}`;
      return language.reply("success", { code: "status.off", message, values: { reason: answer.off } });
    },
  };
}

/**
 * @param {Context} ctx
 * @param {import("./bridge.js").Bridge} bridge
 * @param {Agent} agent
 * @param {string} input what follows /backscroll
 */
async function changePins(ctx, bridge, agent, input) {
  const { seq, text, id } = PIN_COMMAND.exec(input)?.groups ?? {};
  /** @type {(kind: string, code: string, message: string, values?: Record<string, unknown>) => object} */
  const reply = (kind, code, message, values) => bridge.language.reply(kind, { code, message, values });
  if (!(seq || text || id)) return reply("error", "pin.usage", USAGE);
  const answer = id
    ? await bridge.ask(agent, "unpin", { id: Number(id) })
    : await bridge.ask(agent, "pin", { seq: seq && Number(seq), text, model: nextModel(ctx, agent) });
  if (answer.off) {
    return reply("error", "pin.off", `Pins are unavailable, because ${answer.off.message}`, { reason: answer.off });
  }
  if (answer.error)
    return reply("error", "pin.refused", `Nothing changed: ${answer.error.message}.`, { cause: answer.error });
  if (id) return reply("success", "pin.removed", `Removed pin ${id}.`, { id });
  const pinned = `Pinned. It stays in the context until /backscroll unpin ${answer.id}`;
  return reply("success", "pin.added", pinned, { id: String(answer.id) });
}

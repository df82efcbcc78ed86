// /compact. Its row in the chat is kept true for as long as its job runs.

import { CHINESE } from "../page/phrases.js";
import { engineOf } from "./engine.js";
import { messageOf } from "./runtime.js";

/** @typedef {import("./bridge.js").Bridge} Bridge */
/** @typedef {{ agent: Agent, rawInput: string, signal: AbortSignal, commandId: string }} Invocation */
/** @typedef {{ kind: string, text: string }} Reply */

const GOES_ON = { code: "reply.goes_on", message: "The page was closed or reloaded. The compaction goes on." };
const INTERRUPTED = {
  code: "reply.interrupted",
  message: "DSH stopped before this compaction ended. Nothing changed.",
};
// How each answer opens that a later one should have replaced.
const PROVISIONAL = [
  GOES_ON.message,
  "Compaction is queued",
  ...["goes_on", "queued_turn", "queued_step"].map((name) => CHINESE[`reply.${name}`]),
];

/**
 * Tell the truth in the row of each /compact that an earlier run of the host left open.
 * @param {Agent} agent
 * @param {Bridge} bridge
 */
export function endInterrupted(agent, { language }) {
  const open = new Set();
  for (let seq = 0; seq < agent.session.seq; seq++) {
    const { type, data } = agent.session.eventAt(seq);
    if (type === "command/run" && data.name === "compact") open.add(data.commandId);
    // After a reload, the host's own answer comes first, and then a provisional one of ours.
    if (type === "command/done")
      open[PROVISIONAL.some((start) => data.text?.startsWith(start)) ? "add" : "delete"](data.commandId);
    if (type === "compaction/end" && !data.error) open.delete(data.sourceCommandId);
  }
  for (const commandId of open) amend({ agent, commandId }, language.reply("error", INTERRUPTED));
}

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
        amend(invocation, language.reply("success", GOES_ON));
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
 * @param {Pick<Invocation, "agent" | "commandId">} invocation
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
  if (!answer.off) return language.reply(answer.kind, ...answer.lines);
  const message = `The compaction did not finish, because ${answer.off.message}`;
  return language.reply("error", { code: "reply.unfinished", message, values: { reason: answer.off } });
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
    const [code, outcome] = (await engineOf(ctx, agent).compactNow(agent, signal, commandId))
      ? ["stock.compacted", "Compacted by the stock engine."]
      : ["stock.nothing", "Nothing to compact."];
    return language.reply("success", { code, message: `${outcome} ${why}`, values: { reason } });
  } catch (error) {
    const detail = messageOf(error);
    const message = `The stock engine failed (${detail}). ${why}`;
    return language.reply("error", { code: "stock.failed", message, values: { reason, detail } });
  }
}

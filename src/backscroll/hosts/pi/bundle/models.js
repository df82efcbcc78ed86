// pi's models, for the sidecar. The keys stay in pi.

// pi keeps this much of a window free, by lowering a request's output cap.
const MARGIN_TOKENS = 4096;
const EFFORTS = ["off", "minimal", "low", "medium", "high"];
/** @type {Record<string, string>} */
const FINISHES = { stop: "stop", length: "max-tokens" };

/**
 * @param {Context} ctx
 * @param {{ provider: string, model: string }} params
 */
export function modelInfo(ctx, params) {
  const model = find(ctx, params);
  if (!model?.contextWindow) return {};
  return {
    window: model.contextWindow,
    usableWindow: Math.max(model.contextWindow - MARGIN_TOKENS, 1),
    maxTokens: model.maxTokens,
    efforts: model.reasoning ? EFFORTS : [],
  };
}

/**
 * @param {Context} ctx
 * @param {any} params
 * @param {AbortSignal} signal
 */
export async function complete(ctx, params, signal) {
  const model = find(ctx, params);
  if (!model) throw new Error(`pi does not list the model ${params.provider}/${params.model}`);
  const messages = [{ role: "user", content: [{ type: "text", text: params.prompt }], timestamp: Date.now() }];
  const effort = params.reasoningEffort;
  const options = {
    maxTokens: params.maxTokens,
    reasoning: effort && effort !== "off" ? effort : undefined,
    cacheRetention: "none", // no later call shares its prefix
    signal,
  };
  const reply = await ctx.modelRegistry
    .streamSimple(model, { systemPrompt: params.system, messages }, options)
    .result();
  const kind = FINISHES[reply.stopReason];
  return {
    text: reply.content.map((/** @type {any} */ block) => block.text ?? "").join(""),
    finish: kind ? { kind } : { kind: "error", failure: failureOf(reply) },
    usage: usageOf(reply),
  };
}

/** @param {any} reply */
export function usageOf({ usage }) {
  return {
    inputTokens: usage.input,
    cacheReadTokens: usage.cacheRead,
    cacheWriteTokens: usage.cacheWrite,
    outputTokens: usage.output,
  };
}

/**
 * pi keeps only the text of an error, which opens with its HTTP status.
 * @param {any} reply
 */
export function failureOf(reply) {
  const message = reply.errorMessage ?? `it stopped with ${reply.stopReason}`;
  return { message, status: Number(message.match(/^\D{0,40}\b([45]\d\d)\b/)?.[1]) || undefined };
}

/**
 * The session's model may be one that was named on the command line, and that the registry does not list.
 * @param {Context} ctx
 * @param {{ provider: string, model: string }} params
 */
function find(ctx, { provider, model }) {
  return ctx.model?.provider === provider && ctx.model.id === model
    ? ctx.model
    : ctx.modelRegistry.find(provider, model);
}

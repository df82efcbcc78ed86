// The host's models, for the sidecar.

import { BlockAssembler, createUserMessage } from "@deepseek-ai/dsh-llm";

// pi-ai keeps the end of the window free, and counts 3.5 characters a token where models count about 4.
const PI_AI_MARGIN = 4096;
const PI_AI_SHARE = 0.85;

/**
 * @param {Context} ctx
 * @param {{ provider: string, model: string }} route
 * @param {AbortSignal} signal
 */
export async function modelInfo(ctx, { provider, model }, signal) {
  const info = await ctx.llm.resolveModelInfo(provider, model, signal);
  /** @type {{ id: string }[]} */
  const listed = await ctx.llm.listModels(provider);
  const row = ctx.llm.listConfigurableProviders().find((/** @type {any} */ entry) => entry.provider === provider);
  // The host makes up a window for a model that it does not list.
  const window = listed.some(({ id }) => id === model) ? info.context?.contextWindow : undefined;
  const isPiAi = row?.settingsNs?.includes("pi-ai");
  return {
    window,
    usableWindow: isPiAi ? Math.floor(((window ?? 2 ** 31) - PI_AI_MARGIN) * PI_AI_SHARE) : undefined,
    maxTokens: info.defaultMaxTokens,
    efforts: info.reasoning?.efforts.map((/** @type {{ id: string }} */ { id }) => id) ?? [],
  };
}

/**
 * The model of the request under way or, between turns, of the next one. The log learns of a switch only then.
 * @param {Context} ctx
 * @param {Agent} agent
 */
export function modelInUse(ctx, agent) {
  const logged = agent.session.requestHeader()?.config;
  if (!logged) return undefined;
  const picker = ctx.get("sessionProjections")?.stateOf(agent.session, "modelSelection");
  // With no picker, a session changes its model by being resumed with another.
  const next = picker ? picker.pending : agent.requestHeaderLogged === false && agent.options;
  const { provider, model } = agent.status === "idle" && next?.provider && next.model ? next : logged;
  return `${provider}/${model}`;
}

/**
 * `modelInUse`, or before the first request the one that is chosen for it.
 * @param {Context} ctx
 * @param {Agent} agent
 */
export function nextModel(ctx, agent) {
  const picker = ctx.get("sessionProjections")?.stateOf(agent.session, "modelSelection");
  const { provider, model } = picker?.pending ?? agent.options;
  return modelInUse(ctx, agent) ?? (provider && model ? `${provider}/${model}` : undefined);
}

/**
 * @param {Context} ctx
 * @param {import("./routes.js").Routes} routes
 * @param {Record<string, any>} call
 * @param {AbortSignal} signal
 */
export async function complete(ctx, routes, call, signal) {
  const { session, provider, model, system, prompt, maxTokens, reasoningEffort, route } = call;
  routes.assertCurrent(ctx.agents.get(session), route);
  const request = {
    provider,
    model,
    system,
    messages: [createUserMessage({ content: [{ type: "text", text: prompt }], source: { kind: "user" } })],
    maxTokens,
    ...(reasoningEffort && { reasoningEffort }),
    sessionId: session,
    purpose: "compaction",
    signal,
  };
  const reply = new BlockAssembler();
  for await (const chunk of ctx.llm.stream(request)) reply.push(chunk);
  /** @type {{ type: string, text: string }[]} */
  const blocks = reply.blocks();
  const text = blocks.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("");
  return { text, usage: reply.usage, finish: reply.finish };
}

/**
 * Every configured model, for the settings page. A provider that cannot answer lists none.
 * @param {Context} ctx
 */
export async function modelsOf(ctx) {
  const describe = async (/** @type {any} */ { provider, id, name }) => {
    const info = await ctx.llm.resolveModelInfo(provider, id);
    const window = info.context?.contextWindow;
    return { id: `${provider}/${id}`, provider, name, window, efforts: info.reasoning?.efforts ?? [] };
  };
  const list = async (/** @type {any} */ { id }) => Promise.all((await ctx.llm.listModels(id)).map(describe));
  const lists = await Promise.allSettled(ctx.llm.listProviders().map(list));
  return lists.flatMap((result) => (result.status === "fulfilled" ? result.value : []));
}

// The host's models. A plugin cannot call one, so each call is a passing child session with an agent that has no tools.

export const AGENT = "backscroll";
const TITLE = "Backscroll summary"; // formats/logs/opencode.py leaves such sessions out
const MOST_OUTPUT = Number(process.env.OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX) || 32_000;
const MOST_RESERVED = 20_000; // what the host keeps free under a limit on input

/** @typedef {(method: string, url: string, body?: object) => Promise<any>} Ask */

/** @param {any} tokens */
export function usageOf({ input, output, reasoning, cache }) {
  return {
    inputTokens: input,
    cacheReadTokens: cache.read,
    cacheWriteTokens: cache.write,
    outputTokens: output + reasoning,
  };
}

/** @param {any} error */
export function failureOf({ name, data }) {
  return { code: name, message: data?.message ?? name, status: data?.statusCode };
}

export class Models {
  /** @type {Map<string, { system: string, maxTokens: number, requests: number, fail(failure: object): void }>} */
  calls = new Map(); // by the id of the child session
  #ask;

  /** @param {Ask} ask */
  constructor(ask) {
    this.#ask = ask;
  }

  /** @param {{ provider: string, model: string }} params */
  async info({ provider, model }) {
    const { providers } = await this.#ask("GET", "/config/providers");
    const found = providers.find((/** @type {any} */ one) => one.id === provider)?.models[model];
    if (!found) throw new Error("no connected provider lists it");
    const { context, input, output } = found.limit;
    const maxTokens = Math.min(output, MOST_OUTPUT) || MOST_OUTPUT;
    const window = input ? Math.min(context, input - Math.min(MOST_RESERVED, maxTokens) + maxTokens) : context;
    return { window: window || null, maxTokens, efforts: Object.keys(found.variants ?? {}) };
  }

  /**
   * @param {any} params
   * @param {AbortSignal} signal
   */
  async complete({ session, provider, model, system, prompt, maxTokens, reasoningEffort }, signal) {
    const { id } = await this.#ask("POST", "/session", { parentID: session, title: TITLE });
    const failed = Promise.withResolvers();
    const fail = (/** @type {object} */ failure) => failed.resolve({ text: "", finish: { kind: "error", failure } });
    const cancel = () => fail({ message: "cancelled" });
    this.calls.set(id, { system, maxTokens, requests: 0, fail });
    signal.addEventListener("abort", cancel);
    try {
      signal.throwIfAborted();
      const reply = this.#ask("POST", `/session/${id}/message`, {
        agent: AGENT,
        model: { providerID: provider, modelID: model },
        variant: reasoningEffort ?? undefined,
        parts: [{ type: "text", text: prompt }],
      });
      return await Promise.race([reply.then(completionOf), failed.promise]);
    } finally {
      void this.#remove(id);
    }
  }

  /**
   * The host would retry or compact a call that failed, for minutes. Both are for the engine to decide.
   * @param {any} event
   */
  notice({ type, properties: { sessionID, status, error } }) {
    const call = this.calls.get(sessionID);
    if (type === "session.error" && error) call?.fail(failureOf(error));
    if (status?.type === "retry") call?.fail({ message: status.message, status: 503 });
  }

  /** @param {string} id */
  async #remove(id) {
    await this.#ask("POST", `/session/${id}/abort`).catch(() => {});
    await this.#ask("DELETE", `/session/${id}`).catch(() => {});
    this.calls.delete(id);
  }
}

/** @param {{ info: any, parts: any[] }} reply */
function completionOf({ info, parts }) {
  const text = parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("");
  const kind = info.finish === "length" ? "max-tokens" : (info.finish ?? "error");
  const finish = info.error ? { kind: "error", failure: failureOf(info.error) } : { kind };
  return { text, finish, usage: usageOf(info.tokens) };
}

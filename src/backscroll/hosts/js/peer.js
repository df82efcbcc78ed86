// JSON-RPC in both directions, one message a line, with cancellation.

/** @typedef {Record<string, (params: any, signal: AbortSignal) => unknown>} Handlers */
/** @typedef {{ code?: string, message: string, values?: Record<string, any> }} Phrase */

/** The other side went away before it answered. */
export class Gone extends Error {}

/** An error that can be told in the user's language. */
export class CodedError extends Error {
  /**
   * @param {string | undefined} code by which an adapter finds it in another language
   * @param {string} message
   * @param {Record<string, unknown>} [values]
   */
  constructor(code, message, values) {
    super(message);
    this.phrase = { code, message, values };
  }
}

export class Peer {
  #nextId = 1;
  /** @type {Map<number, PromiseWithResolvers<any>>} */
  #asked = new Map();
  /** @type {Map<number, AbortController>} */
  #answering = new Map();
  /** @type {Gone | undefined} */
  #gone;
  #output;
  #handlers;

  /**
   * @param {import("node:stream").Readable} input
   * @param {import("node:stream").Writable} output
   * @param {Handlers} handlers
   */
  constructor(input, output, handlers) {
    this.#output = output;
    this.#handlers = handlers;
    let partial = "";
    input.setEncoding("utf8").on("data", (/** @type {string} */ chunk) => {
      const lines = (partial + chunk).split("\n");
      partial = lines.pop() ?? "";
      // Anything else is the banner of a wrapper script or a site hook.
      for (const line of lines) if (line.startsWith('{"jsonrpc"')) this.#receive(JSON.parse(line));
    });
  }

  /**
   * @param {string} method
   * @param {object} params
   * @param {AbortSignal} [signal]
   */
  async call(method, params, signal) {
    if (this.#gone) throw this.#gone;
    signal?.throwIfAborted();
    const id = this.#nextId++;
    const answer = Promise.withResolvers();
    const cancel = () => {
      this.#send({ method: "cancel", params: { id } });
      answer.reject(new Error("cancelled"));
    };
    this.#asked.set(id, answer);
    signal?.addEventListener("abort", cancel);
    this.#send({ id, method, params });
    try {
      return await answer.promise;
    } finally {
      signal?.removeEventListener("abort", cancel);
      this.#asked.delete(id);
    }
  }

  /** @param {string} reason */
  close(reason) {
    this.#gone ??= new Gone(reason);
    for (const answer of this.#asked.values()) answer.reject(this.#gone);
    for (const work of this.#answering.values()) work.abort(this.#gone);
  }

  /** @param {any} message */
  #receive({ id, method, params, result, error }) {
    if (method === "cancel") this.#answering.get(params.id)?.abort(new Error("cancelled"));
    else if (method) void this.#answer(id, method, params);
    else if (error) this.#asked.get(id)?.reject(new CodedError(error.data?.code, error.message, error.data?.values));
    else this.#asked.get(id)?.resolve(result);
  }

  /**
   * @param {number | undefined} id
   * @param {string} method
   * @param {unknown} params
   */
  async #answer(id, method, params) {
    const work = new AbortController();
    if (id) this.#answering.set(id, work);
    try {
      const result = (await this.#handlers[method](params, work.signal)) ?? null;
      if (id) this.#send({ id, result });
    } catch (/** @type {any} */ error) {
      if (id) this.#send({ id, error: { code: -32000, message: messageOf(error), data: String(error?.code ?? "") } });
    } finally {
      if (id) this.#answering.delete(id);
    }
  }

  /** @param {object} message */
  #send(message) {
    if (!this.#gone) this.#output.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }
}

/**
 * @param {unknown} error
 * @returns {Phrase}
 */
export function phraseOf(error) {
  return error instanceof CodedError ? error.phrase : { code: "error.unexpected", message: messageOf(error) };
}

/**
 * The host hides the real cause behind a general sentence.
 * @param {any} error
 * @returns {string}
 */
export function messageOf(error) {
  const message = error?.message ?? String(error);
  return error?.cause instanceof Error ? `${message}: ${messageOf(error.cause)}` : message;
}

// The engine, as the adapter of a host that lets us write the request sees it. None of its methods throws.

import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Environment } from "./environment.js";
import { messageOf } from "./peer.js";
import { Sidecar } from "./sidecar.js";

export const CONTRACT = JSON.parse(readFileSync(new URL("engine.json", import.meta.url), "utf8"));
// `backscroll install` writes it. After a host's own installer there is none, and we set up an environment.
const SETUP = new URL("../setup.json", import.meta.url);

/** @type {{ name: string, description: string, parameters: any }} */
export const TOOL = CONTRACT.tool;

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string} log the path of the host's own log
 * @property {string} [model] as provider/model
 * @property {string | null} [tip] the id of the newest entry on the present branch
 * @property {object[]} [unwritten] rows that are not in the log yet
 * @property {string | number} [overhead] the system prompt and the tools, or their length in characters
 * @property {boolean} [idle]
 * @property {boolean} [child]
 * @property {{ parent: string, time: number }} [fork]
 * @property {object} [capabilities]
 */

/**
 * @typedef {object} Edits
 * @property {string | null} pins a message to put first
 * @property {string | null} checkpoint a message in the place of all before `firstKept`; with null, nothing is left out
 * @property {string | null} firstKept
 * @property {Record<string, any>} changed by entry id, the messages that have stubs or folds in them
 * @property {string[]} unsigned the replies whose thinking is to be left out
 * @property {number} tokens the whole request, as the model is expected to count it
 */

/**
 * @typedef {object} Options
 * @property {string} title the host's name
 * @property {string} module the Python module of its sidecar
 * @property {string | undefined} version the host's
 * @property {{ from: string, below: string }} tested
 * @property {import("./peer.js").Handlers} handlers `modelInfo` and `complete`
 * @property {(session: string, text: string) => unknown} [onStatus] an empty text clears the status line
 * @property {(message: string) => unknown} [onOff] told once of each new reason why the host's own engine is in charge
 */

/**
 * Whether this copy of an adapter is the one to run. The host's own installer and ours can each have added one.
 * @param {string} part
 */
export function isFirstCopy(part) {
  const shared = /** @type {Record<symbol, string>} */ (/** @type {unknown} */ (globalThis));
  const key = Symbol.for(`backscroll.${part}`);
  shared[key] ??= SETUP.href;
  return shared[key] === SETUP.href;
}

export class Engine {
  /**
   * A sentence on why the host's own engine is in charge, as of the last call.
   * @type {string | undefined}
   */
  off;
  /** @type {Set<string>} */
  #told = new Set();
  /** @type {Sidecar | undefined} */
  #sidecar;
  /** @type {Environment | undefined} */
  #environment;
  #isStopped = false;
  #options;

  /** @param {Options} options */
  constructor(options) {
    this.#options = options;
  }

  /** Whether we are in charge. It does not wait for an environment that is being set up. */
  async start() {
    return Boolean(await this.#call("start"));
  }

  /** @param {Session} session */
  async open(session) {
    await this.#call("open", session);
  }

  /**
   * With no answer, the request is to be sent as the host made it.
   * @param {Session} session
   * @param {AbortSignal} [signal]
   * @returns {Promise<Edits | undefined>}
   */
  beforeRequest(session, signal) {
    return this.#call("beforeRequest", session, {}, signal);
  }

  /**
   * @param {Session} session
   * @param {{ usage?: object, failure?: { message: string, status?: number, code?: string } }} reply
   * @param {AbortSignal} [signal]
   * @returns {Promise<{ retry: boolean }>} whether the request was refused, and a better one is ready
   */
  async afterReply(session, reply, signal) {
    return (await this.#call("afterReply", session, reply, signal)) ?? { retry: false };
  }

  /** @param {Session} session */
  async idle(session) {
    await this.#call("idle", { ...session, idle: true });
  }

  /**
   * @param {Session} session
   * @param {string} [focus]
   * @param {AbortSignal} [signal]
   */
  async compact(session, focus, signal) {
    const answer = await this.#call("compact", session, { focus: focus ?? "" }, signal);
    const lines = answer?.lines.map((/** @type {import("./peer.js").Phrase} */ line) => line.message);
    return { ok: answer?.kind === "success", text: /** @type {string} */ (lines?.join("\n") ?? this.#whyNot) };
  }

  /**
   * @param {Session} session
   * @param {unknown} args
   * @param {AbortSignal} [signal]
   * @returns {Promise<string>}
   */
  async recall(session, args, signal) {
    return (await this.#call("recall", session, { arguments: args ?? {} }, signal))?.text ?? this.#whyNot;
  }

  /**
   * @param {Session} session
   * @param {string} [text] what follows /backscroll
   * @returns {Promise<string>}
   */
  async command(session, text) {
    return (await this.#call("command", session, { text: text ?? "" }))?.text ?? this.#whyNot;
  }

  /** @param {Session} session */
  async close(session) {
    if (this.#sidecar) await this.#call("close", session);
  }

  stop() {
    this.#isStopped = true;
    this.#environment?.stop();
    this.#sidecar?.stop();
  }

  get #whyNot() {
    return this.off ?? "It was cancelled.";
  }

  /**
   * @param {string} method
   * @param {Session} [session]
   * @param {object} [params]
   * @param {AbortSignal} [signal]
   */
  async #call(method, session, params, signal) {
    if (this.#isStopped) return undefined;
    try {
      this.#sidecar ??= this.#connect();
      const facts = session && { ...session, capabilities: { ...session.capabilities, writesRequest: true } };
      const answer = await this.#sidecar.call(method, () => ({ ...params, session: facts }), signal);
      if (answer.off) return this.#turnOff(answer.off.message);
      if (method !== "recall" && method !== "close") this.off = undefined; // these two work while it is disabled
      return answer;
    } catch (error) {
      return signal?.aborted || this.#isStopped ? undefined : this.#turnOff(messageOf(error));
    }
  }

  #connect() {
    const { title, module, version, tested, handlers, onStatus } = this.#options;
    if (!isWithin(version, tested)) {
      const range = `from ${tested.from} to below ${tested.below}`;
      throw new Error(`it is tested with ${title} ${range}, and this is ${version ?? "an unknown version"}`);
    }
    const setup = existsSync(SETUP) ? JSON.parse(readFileSync(SETUP, "utf8")) : {};
    const { BACKSCROLL_DB, BACKSCROLL_CONFIG, BACKSCROLL_PYTHON } = process.env;
    const { XDG_CONFIG_HOME, XDG_DATA_HOME, LOCALAPPDATA } = process.env;
    const data = XDG_DATA_HOME || LOCALAPPDATA || join(homedir(), ".local", "share");
    const project = fileURLToPath(new URL(CONTRACT.project, import.meta.url));
    const environment = new Environment(project, join(data, "backscroll", "environments", title), () => this.start());
    this.#environment = environment;
    return new Sidecar({
      python: () => BACKSCROLL_PYTHON || setup.python || environment.python(),
      module,
      database: setup.database ?? BACKSCROLL_DB ?? "",
      protocol: CONTRACT.protocol,
      handlers: { ...handlers, status: ({ session, text }) => onStatus?.(session, text) },
      onRestart() {},
      env: { BACKSCROLL_CONFIG: setup.config ?? BACKSCROLL_CONFIG, XDG_CONFIG_HOME, XDG_DATA_HOME, LOCALAPPDATA },
      isQuiet: true,
    });
  }

  /** @param {string} reason follows "because" */
  #turnOff(reason) {
    const message = `Backscroll is off, and ${this.#options.title}'s own compaction is in charge, because ${reason}.`;
    this.off = message;
    if (!this.#told.has(message)) (async () => this.#options.onOff?.(message))().catch(() => {});
    this.#told.add(message);
    return undefined;
  }
}

/**
 * @param {string | undefined} version
 * @param {{ from: string, below: string }} range
 */
function isWithin(version, { from, below }) {
  const release = /^v?(\d+\.\d+\.\d+)/.exec(version ?? "")?.[1];
  const compare = new Intl.Collator("en", { numeric: true }).compare;
  return release !== undefined && compare(release, from) >= 0 && compare(release, below) < 0;
}

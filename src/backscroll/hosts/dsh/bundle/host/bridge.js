// Asks the sidecar about an agent. The one decision made here: with no answer, the stock engine takes over.

import { off } from "../page/phrases.js";
import { standingAside } from "./compactors.js";
import { engineOf } from "./engine.js";
import { Language } from "./language.js";
import { modelInUse } from "./models.js";
import { CodedError, messageOf, phraseOf } from "./runtime.js";

const READ_ONLY = ["recall", "explore"]; // these need no engine

// DSH counts four characters a token in every script, and refuses a checkpoint that it does not see shrink.
const CAPABILITIES = { edits: true, ownEngine: true, resendsInstructions: true, wrapperTokens: 130, charsPerToken: 4 };
const offAfter = (/** @type {unknown} */ error) => ({ off: phraseOf(error) });

export class Bridge {
  /** @type {Set<string>} */
  #told = new Set();
  /** @type {WeakSet<Agent>} */
  #holding = new WeakSet();
  /** @type {WeakSet<Agent>} those whose next step must wait for the sidecar, which has work for it */
  stepWanted = new WeakSet();
  language = new Language();
  #ctx;
  #sidecar;
  #settings;
  #routes;

  /**
   * @param {Context} ctx
   * @param {import("./runtime.js").Sidecar} sidecar
   * @param {() => object} settings
   * @param {import("./routes.js").Routes} routes
   */
  constructor(ctx, sidecar, settings, routes) {
    this.#routes = routes;
    this.#ctx = ctx;
    this.#sidecar = sidecar;
    this.#settings = settings;
  }

  start() {
    this.#sidecar.ready().catch((error) => this.#tell(messageOf(error)));
  }

  /** @param {"open" | "idle"} method */
  tellAll(method) {
    for (const agent of this.#ctx.get("agents")?.list() ?? []) void this.ask(agent, method);
  }

  /**
   * Never throws. An answer with `off` says why the stock engine is in charge.
   * @param {Agent} agent
   * @param {string} method
   * @param {object} [params]
   * @param {AbortSignal} [signal]
   * @returns {Promise<Record<string, any>>}
   */
  async ask(agent, method, params = {}, signal = undefined) {
    const ctx = this.#ctx;
    if (method.startsWith("compact")) this.stepWanted.add(agent);
    const aside = !READ_ONLY.includes(method) && standingAside(ctx, agent);
    if (aside) {
      this.#tell(aside.off.message);
      return aside;
    }
    if (!READ_ONLY.includes(method) && typeof engineOf(ctx, agent)?.regionDependencies !== "function") {
      return off("off.no_engine", "this session has no stock compaction engine of a supported version");
    }
    try {
      const { id, header } = agent.session;
      const log = ctx.get("sessionPersistence")?.locate?.(header)?.path;
      if (!log?.includes(".v4.jsonl")) {
        throw new CodedError("off.log_format", "this DSH does not keep its sessions as format 4 logs");
      }
      try {
        await ctx.sessions.flush(agent.session); // the sidecar reads the log itself
      } catch (error) {
        return offAfter(error); // the host is closing the log, or will report the fault itself
      }
      const preset = ctx.get("agentPresets")?.composedPreset(agent.ctx);
      const session = () => ({
        id,
        log,
        preset,
        model: modelInUse(ctx, agent),
        child: header.origin === "subagent",
        fork:
          header.isSeeded && header.parentSession
            ? { parent: header.parentSession, time: header.createdAt }
            : undefined,
        idle: agent.status === "idle",
        events: agent.session.seq,
        capabilities: CAPABILITIES,
        ...this.#routeOf(agent),
      });
      return await this.#sidecar.call(
        method,
        () => ({ ...params, session: session(), settings: this.#settings() }),
        signal,
      );
    } catch (error) {
      // Once we are unloaded, `ctx.agents` throws, and an unhandled rejection ends the host.
      if (!signal?.aborted && ctx.get("agents")?.get(agent.session.id)) this.#tell(messageOf(error));
      return offAfter(error);
    }
  }

  /**
   * `ask`, from a hook that keeps the agent's turn open until the answer comes.
   * @param {Agent} agent
   * @param {string} method
   * @param {object} params
   * @param {AbortSignal} signal
   */
  async askHoldingTurn(agent, method, params, signal) {
    this.#holding.add(agent);
    try {
      return await this.ask(agent, method, params, signal);
    } finally {
      this.#holding.delete(agent);
    }
  }

  /** @param {Agent} agent */
  isHoldingTurn(agent) {
    return this.#holding.has(agent);
  }

  /**
   * A call that is about no session, or one that has ended.
   * @param {string} method
   * @param {object} params
   */
  call(method, params) {
    return this.#sidecar.call(method, () => params);
  }

  /** @param {Agent} agent */
  #routeOf(agent) {
    try {
      return { route: this.#routes.snapshot(agent) };
    } catch (error) {
      return { routeError: messageOf(error) };
    }
  }

  /** @param {string} reason */
  #tell(reason) {
    if (this.#told.has(reason) || this.#sidecar.isStopped) return;
    this.#told.add(reason);
    // Not stdout, which is the SDK's channel.
    process.stderr.write(`backscroll: stock compaction takes over, because ${reason}\n`);
  }
}

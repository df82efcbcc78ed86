// Finding an agent's stock compaction engine, and wrapping it reversibly.

const ORIGINAL = Symbol.for("cordis.original");
/** @type {WeakMap<object, Function>} */
const unwrapped = new WeakMap();

/**
 * The session's own preset comes first: in the web profile each has an engine of its own.
 * @param {Context} ctx
 * @param {Agent} agent
 */
export function engineOf(ctx, agent) {
  const engine = ctx.get("agentPresets")?.serviceFor(agent, "compaction") ?? ctx.get("compaction");
  return engine?.[ORIGINAL] ?? engine;
}

/**
 * Has the stock engine make room, as it would after a provider's refusal. True if the view changed.
 * @param {Context} ctx
 * @param {{ session: string }} call
 * @param {AbortSignal} signal
 */
export async function stockCompact(ctx, { session }, signal) {
  const agent = ctx.agents.get(session);
  const engine = engineOf(ctx, agent);
  const before = agent.session.surface.replaceGeneration;
  try {
    await (unwrapped.get(engine) ?? engine.compactIfNeeded).call(engine, agent, "context-overflow", signal);
  } catch {
    // The host has logged why. It may have pruned results before its summary failed.
  }
  await ctx.sessions.flush(agent.session);
  return agent.session.surface.replaceGeneration > before;
}

/** @typedef {(stock: () => Promise<any>, agent: Agent, trigger: string, signal: AbortSignal) => Promise<any>} Around */

export class Wrappers {
  /** @type {Map<object, () => void>} */
  #undo = new Map();
  #around;

  /** @param {Around} around */
  constructor(around) {
    this.#around = around;
  }

  /** @param {any} engine */
  wrap(engine) {
    if (!engine || this.#undo.has(engine)) return;
    const before = Object.getOwnPropertyDescriptor(engine, "compactIfNeeded");
    const original = engine.compactIfNeeded;
    /** @type {Around | undefined} */
    let around = this.#around;

    /**
     * @this {unknown}
     * @param {[Agent, string, AbortSignal]} args
     */
    function wrapper(...args) {
      const stock = () => original.apply(this, args);
      return around ? around(stock, ...args) : stock();
    }

    engine.compactIfNeeded = wrapper;
    unwrapped.set(engine, original);
    this.#undo.set(engine, () => {
      around = undefined; // if another plugin has wrapped ours since, ours stays and passes through
      if (engine.compactIfNeeded !== wrapper) return;
      if (before) Object.defineProperty(engine, "compactIfNeeded", before);
      else delete engine.compactIfNeeded;
    });
  }

  restore() {
    for (const undo of this.#undo.values()) undo();
    this.#undo.clear();
  }
}

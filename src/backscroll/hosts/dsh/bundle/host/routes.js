// The compactionRoutes service, through which a routing plugin names a session's real models.

import { isDeepStrictEqual } from "node:util";

/** @typedef {{ provider: string, model: string, reasoningEffort?: string }} Model */
/** @typedef {{ revision: unknown, context: Model, target: Model, maxOutputTokens?: number }} Route */
/** @typedef {{ id: number, name: string, resolver: (agent: Agent) => Route | undefined, life: AbortController }} Owner */

/** @param {string} message */
const stale = (message) => Object.assign(new Error(message), { code: "stale" });

/** @param {() => void} onOwnerGone */
export function createRoutes(onOwnerGone) {
  /** @type {Set<Owner>} */
  const owners = new Set();
  let registrations = 0;

  /** @param {Agent} agent */
  function claim(agent) {
    const claims = [...owners].flatMap((owner) => {
      const route = owner.resolver(agent);
      return route ? [{ owner, route: checked(route, owner) }] : [];
    });
    if (claims.length > 1) {
      throw new Error(`two plugins claim this session's route: ${claims.map(({ owner }) => owner.name).join(" and ")}`);
    }
    return claims.at(0);
  }

  /** @param {Agent} agent */
  function snapshot(agent) {
    const found = claim(agent);
    return found ? { ...found.route, registration: found.owner.id } : null;
  }

  /**
   * @param {Agent} agent
   * @param {unknown} expected
   */
  function assertCurrent(agent, expected) {
    if (!isDeepStrictEqual(snapshot(agent), expected)) throw stale("the session's route changed during the compaction");
  }

  const service = {
    apiVersion: 1,

    /**
     * @param {string | Context} owner a name, or the plugin's context: then the route also ends with the plugin
     * @param {Owner["resolver"]} resolver
     */
    register(owner, resolver) {
      const name = typeof owner === "string" ? owner : (owner.fiber?.name ?? "a plugin");
      const entry = { id: ++registrations, name, resolver, life: new AbortController() };
      const dispose = () => {
        if (!owners.delete(entry)) return;
        entry.life.abort(stale(`${name} was unloaded`));
        onOwnerGone();
      };
      owners.add(entry);
      owner.effect?.(() => dispose);
      return dispose;
    },

    /** @param {Agent} agent */
    resolve(agent) {
      const found = claim(agent);
      if (!found) return undefined;
      const { owner, route } = found;
      const lease = {
        ...structuredClone(route),
        signal: owner.life.signal,
        assertCurrent: () => assertCurrent(agent, { ...route, registration: owner.id }),
        prepare(/** @type {Record<string, any>} */ request) {
          lease.assertCurrent();
          const { target, maxOutputTokens = Number.POSITIVE_INFINITY } = route;
          const isOnRoute =
            request.purpose === "compaction" &&
            request.sessionId === agent.session.id &&
            request.provider === target.provider &&
            request.model === target.model &&
            (!target.reasoningEffort || request.reasoningEffort === target.reasoningEffort) &&
            request.maxTokens <= maxOutputTokens;
          if (!isOnRoute) throw new Error("this request is not a compaction on the leased route, within its cap");
          return request;
        },
      };
      return lease;
    },
  };

  return { service, snapshot, assertCurrent };
}

/**
 * A copy in plain JSON, as it will come back from the sidecar.
 * @param {Route} route
 * @param {Owner} owner
 * @returns {Route}
 */
function checked({ revision, context, target, maxOutputTokens }, owner) {
  const isModel = (/** @type {Model | undefined} */ one) => one?.provider && one.model;
  const isCap = maxOutputTokens === undefined || (Number.isInteger(maxOutputTokens) && maxOutputTokens > 0);
  if (!isModel(context) || !isModel(target) || !isCap) throw new Error(`${owner.name} gave an incomplete route`);
  return JSON.parse(JSON.stringify({ revision, context, target, maxOutputTokens }));
}

/** @typedef {ReturnType<typeof createRoutes>} Routes */

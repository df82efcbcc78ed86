// What the page calls. The host authenticates every one of these routes.

import { readdirSync, readFileSync } from "node:fs";
import { off } from "../page/phrases.js";
import { standingAside } from "./compactors.js";
import { modelsOf } from "./models.js";
import { phraseOf } from "./runtime.js";

const PAGE = new URL("../page/", import.meta.url);
const PIN_METHODS = ["pin", "unpin"];
const SESSION_METHODS = [
  "status",
  "compactInBackground",
  "cancelJob",
  "preview",
  "redo",
  "discardPreview",
  "compactAsPreviewed",
];

/**
 * @param {Context} ctx
 * @param {import("./bridge.js").Bridge} bridge
 * @param {() => Record<string, any>} settings
 */
export function serveThePage(ctx, bridge, settings) {
  const entry = ctx.fiber.entry;
  const { language } = bridge;

  /**
   * @param {string | null} session
   * @param {string} method
   * @param {object} params
   * @returns {Promise<Record<string, any>>}
   */
  async function ask(session, method, params) {
    const agent = ctx.agents.get(session);
    return agent ? bridge.ask(agent, method, params) : off("off.not_open", "the session is not open");
  }

  /** @param {object} values */
  async function check(values) {
    const models = await modelsOf(ctx);
    const byId = Object.fromEntries(models.map((model) => [model.id, model]));
    return { models, ...(await bridge.call("checkSettings", { settings: values, models: byId })) };
  }

  /**
   * @param {Record<string, any>} changes `seen` holds what the page had loaded, so that it cannot overwrite a value
   *   that it never showed.
   */
  async function save({ python: _notFromThePage, seen, ...changes }) {
    const isStale = (/** @type {string} */ name) =>
      [seen[name], changes[name]].every(
        (value) => JSON.stringify(value ?? null) !== JSON.stringify(settings()[name] ?? null),
      );
    const { problems } = await check(changed(settings(), changes));
    if (problems.length) return { problems };
    await ctx.get("configEditor").edit(entry, (/** @type {object} */ values) => {
      // Here the host holds its lock on the file.
      const stale = seen ? Object.keys(changes).filter(isStale) : [];
      problems.push(...stale.map((field) => ({ field, type: "changed_elsewhere" })));
      return stale.length ? values : changed(values, changes);
    });
    return { problems };
  }

  /** @type {Record<string, (request: Request) => Promise<object>>} */
  const routes = {
    language: async () => ({}), // every call tells it, and this one does no more
    async session(request) {
      const { session, method, once, again, focus } = await request.json();
      if (!SESSION_METHODS.includes(method)) return { error: "no such method" };
      return ask(session, method, { once: once === true, again: again === true, focus: String(focus ?? "").trim() });
    },
    ready: () => bridge.call("ready", {}),
    models: async () => ({ models: await modelsOf(ctx) }),
    async forkPoint(request) {
      const { session, seq } = await request.json();
      return { atSeq: lastSeqBefore(ctx.agents.get(session)?.session, seq) };
    },
    check: async (request) => check(changed(settings(), await request.json())),
    async settings(request) {
      if (request.method === "POST") return save(await request.json());
      const presets = (await ctx.get("agentPresets")?.list()) ?? [];
      return { ...(await check(settings())), saved: settings(), presets };
    },
    async switching() {
      const offer = await bridge.call("carryOver", { profile: ctx.get("profileContext").dir, settings: settings() });
      return { ...offer, aside: standingAside(ctx)?.off };
    },
    async explorer(request) {
      if (request.method === "GET") return file("text/html", (await bridge.call("explorerPage", {})).html);
      const session = new URL(request.url).searchParams.get("session");
      const question = await request.json();
      // After a restart, only the chat's own tab would open the session.
      if (!ctx.agents.get(session)) await ctx.get("sessionController")?.resolveAgent(session);
      if (PIN_METHODS.includes(question?.ask)) {
        const outcome = await ask(session, question.ask, { seq: question.seq, id: question.id });
        const cause = outcome.off ?? outcome.error;
        return cause ? { error: language.tell(cause) } : outcome;
      }
      const outcome = await ask(session, "explore", { request: question });
      return outcome.answer ?? { error: language.tell(outcome.off) };
    },
  };
  for (const name of readdirSync(PAGE)) {
    const type = name.endsWith(".css") ? "text/css" : "text/javascript";
    routes[`page/${name}`] = async () => file(type, readFileSync(new URL(name, PAGE), "utf8"));
  }

  // Only profiles with a page have a connection.
  ctx.inject(["connection"], (/** @type {Context} */ web) => {
    for (const [name, handle] of Object.entries(routes)) {
      web.connection.fetch.register({
        path: `/api/backscroll/${name}`,
        methods: ["GET", "POST"],
        requestBody: "buffered",
        async fetch(/** @type {Request} */ request) {
          language.set(new URL(request.url).searchParams.get("language"));
          const answer = await handle(request).catch((error) => ({
            error: language.tell(phraseOf(error)),
            reason: phraseOf(error),
          }));
          return answer instanceof Response ? answer : Response.json(answer);
        },
      });
    }
  });
}

/**
 * @param {object} values
 * @param {object} changes null puts a setting back to its default
 */
function changed(values, changes) {
  return Object.fromEntries(Object.entries({ ...values, ...changes }).filter(([, value]) => value !== null));
}

/**
 * The last event before a checkpoint's compaction began; null if that is no checkpoint.
 * @param {any} session
 * @param {unknown} checkpoint its seq
 */
function lastSeqBefore(session, checkpoint) {
  const message = Number.isInteger(checkpoint) ? session?.eventAt(checkpoint) : undefined;
  if (message?.data.source?.kind !== "compact-checkpoint") return null;
  const last = message.sourceEventSeqs[0] - 1;
  // In the fork, the /compact that asked for it would never end.
  return session.eventAt(last).type === "command/run" ? last - 1 : last;
}

/**
 * @param {string} type
 * @param {string} text
 */
function file(type, text) {
  return new Response(text, { headers: { "content-type": `${type}; charset=utf-8`, "cache-control": "no-cache" } });
}

// The half of the plugin that runs in OpenCode's server. It relays the host's hooks to the engine.

import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { Engine, isFirstCopy, messageOf, TOOL } from "../../js/index.js";
import { EVENT, eventOf, noteIn } from "./channel.js";
import { AGENT, failureOf, Models, usageOf } from "./models.js";
import { edited, OWN_SUMMARY, spareOf, withSpare } from "./view.js";

const TESTED = { from: "1.19.5", below: "1.20.0" };
const DATA = join(process.env.XDG_DATA_HOME || join(homedir(), ".local", "share"), "opencode");
const LOG = resolve(DATA, process.env.OPENCODE_DB || "opencode.db");
// The host shows its system prompt only after the first request is written, and its tools' schemas never.
const USUAL_SYSTEM_CHARS = 10_000;
const USUAL_SCHEMA_CHARS = 700;

/**
 * @typedef {object} State what is known of a session between hooks
 * @property {any} info the host's record of it
 * @property {string} [model]
 * @property {number} [systemChars]
 * @property {string} [sent] the edits of its last request, unless stock was in charge of that
 * @property {string} [counted] the id of the last reply whose usage the engine has
 * @property {boolean} [awaitsReply]
 * @property {{ message: string }} [failure]
 * @property {{ summary?: string, edits?: any }} [compaction] the one that the host is about to write
 */

class Plugin {
  /** @type {Map<string, State>} */
  sessions = new Map();
  /** @type {Map<string, string>} what takes the place of the reply to a compaction of the host's */
  summaries = new Map();
  /** @type {Map<string, number>} */
  toolChars = new Map();
  /** @type {Set<string>} sessions in a turn that the engine did not take */
  onStock = new Set();
  /** @type {Engine | undefined} */
  running;
  /** @type {Promise<Engine> | undefined} */
  #starting;

  /** @param {any} client */
  constructor(client) {
    /** @type {import("./models.js").Ask} The client's own methods lack some of these routes. */
    this.ask = async (method, url, body) => {
      const { data, error } = await client._client.request({ method, url, body });
      if (error) throw new Error(error.data?.message ?? error.message ?? JSON.stringify(error));
      return data;
    };
    this.models = new Models(this.ask);
  }

  /** The host answers no call until its plugins have loaded, so nothing may wait for this meanwhile. */
  engine() {
    this.#starting ??= this.ask("GET", "/global/health").then(async ({ version }) => {
      this.running = new Engine({
        title: "OpenCode",
        module: "backscroll.hosts.opencode.sidecar",
        version,
        tested: TESTED,
        handlers: {
          modelInfo: (params) => this.models.info(params),
          complete: (params, signal) => this.models.complete(params, signal),
        },
        onStatus: (session, status) => this.tell({ session, status }),
        onOff: (message) => this.warn(message),
      });
      await this.running.start();
      return this.running;
    });
    return this.#starting;
  }

  /** @param {import("./channel.js").Note} note */
  tell(note) {
    this.ask("POST", "/tui/publish", eventOf(note)).catch(() => {});
  }

  /** @param {string} message */
  warn(message) {
    this.ask("POST", "/tui/show-toast", { message, variant: "warning", duration: 15_000 }).catch(() => {});
    this.ask("POST", "/log", { service: "backscroll", level: "warn", message }).catch(() => {});
  }

  /** @param {string} id */
  async state(id) {
    const info = this.sessions.has(id) || (await this.ask("GET", `/session/${id}`));
    const state = this.sessions.get(id) ?? { info };
    this.sessions.set(id, state);
    return state;
  }

  /**
   * @param {State} state
   * @param {boolean} [idle]
   */
  facts({ info, model, systemChars }, idle = false) {
    // A fork does not name its source, but it has a copy of its metadata.
    const parent = info.metadata?.backscroll?.session;
    const toolChars = [...this.toolChars.values()].reduce((sum, chars) => sum + chars, 0);
    return {
      id: info.id,
      log: LOG,
      model: model ?? (info.model && `${info.model.providerID}/${info.model.id}`),
      overhead: toolChars ? toolChars + (systemChars ?? USUAL_SYSTEM_CHARS) : undefined,
      idle,
      child: Boolean(info.parentID),
      fork: parent && parent !== info.id ? { parent, time: info.time.created } : undefined,
    };
  }

  /** @param {any[]} messages changed in place */
  async transform(messages) {
    const id = messages[0]?.info.sessionID;
    if (!id || this.models.calls.has(id)) return;
    const state = await this.state(id);
    const { compaction } = state;
    state.compaction = undefined;
    if (compaction?.summary) return void messages.splice(0);
    const edits = compaction ? compaction.edits : await this.beforeRequest(state, messages);
    const spare = state.info.metadata?.backscroll?.spare;
    const view = edits ? edited(messages, edits) : spare && withSpare(messages, spare, Boolean(compaction));
    if (edits && !compaction) await this.save(state, spareOf(messages, edits)).catch(() => {});
    if (view && view !== messages) messages.splice(0, messages.length, ...view);
  }

  /**
   * @param {State} state
   * @param {any[]} messages
   */
  async beforeRequest(state, messages) {
    await this.count(state, messages.findLast(({ info }) => info.role === "assistant")?.info);
    const { providerID, modelID } = messages.findLast(({ info }) => info.role === "user").info.model;
    state.model = `${providerID}/${modelID}`;
    const edits = await (await this.engine()).beforeRequest(this.facts(state));
    Object.assign(state, { sent: JSON.stringify(edits), awaitsReply: Boolean(edits) });
    this.onStock[edits ? "delete" : "add"](state.info.id);
    return edits;
  }

  /**
   * A reply's event can come after the next request, so each of them brings its usage.
   * @param {State} state
   * @param {any} reply
   */
  async count(state, reply) {
    if (!reply?.time.completed || reply.id === state.counted || reply.summary) return;
    state.counted = reply.id;
    if (!state.awaitsReply || !reply.finish || reply.error) return;
    state.awaitsReply = false;
    await (await this.engine()).afterReply(this.facts(state), { usage: usageOf(reply.tokens) });
  }

  /**
   * @param {State} state
   * @param {{ text: string, through: number } | undefined} spare
   */
  async save(state, spare) {
    const { id, metadata } = state.info;
    const old = metadata?.backscroll;
    if (old?.session === id && old.spare?.text === spare?.text && old.spare?.through === spare?.through) return;
    const backscroll = { session: id, spare: spare && { ...spare, saved: Date.now() } };
    const latest = await this.ask("GET", `/session/${id}`);
    state.info = await this.ask("PATCH", `/session/${id}`, { metadata: { ...latest.metadata, backscroll } });
  }

  /**
   * The host compacts on `/compact`, or to go on with a turn that has overflowed. No hook can stop that or give it a
   * summary, so it is asked for one word, and our checkpoint takes that word's place.
   * @param {string} id
   * @param {{ prompt?: string }} output
   */
  async compacting(id, output) {
    this.summaries.delete(id);
    if (this.models.calls.has(id)) return;
    const [state, engine] = [await this.state(id), await this.engine()];
    state.compaction = {};
    /** @type {any[]} */
    const latest = await this.ask("GET", `/session/${id}/message?limit=10`);
    const { info, parts } = latest.findLast((one) => one.parts.some(isRequestToCompact));
    const part = parts.find(isRequestToCompact);
    state.model = `${info.model.providerID}/${info.model.modelID}`;
    const facts = this.facts(state);
    if (part.overflow && state.failure) await engine.afterReply(facts, { failure: state.failure });
    else this.tell({ session: id, answer: (await engine.compact(facts, "")).text });
    const edits = await engine.beforeRequest(facts);
    state.compaction = { edits };
    // If we have made no room, the host would come back for ever. So it summarises our view by itself.
    if (!edits || (part.auto && JSON.stringify(edits) === state.sent)) return;
    const [first] = edits.checkpoint ? [] : await this.ask("GET", `/session/${id}/message`);
    const tail_start_id = first?.info.id ?? edits.firstKept ?? undefined;
    await this.ask("PATCH", `/session/${id}/message/${info.id}/part/${part.id}`, { ...part, tail_start_id });
    state.compaction.summary = [OWN_SUMMARY, edits.checkpoint].filter(Boolean).join("\n\n");
    this.summaries.set(id, state.compaction.summary);
    output.prompt = "Reply with the one word OK.";
  }

  /**
   * If the model has not even given the one word, no hook has put our checkpoint in its place.
   * @param {any} reply
   */
  async fillIn({ id: messageID, sessionID }) {
    const text = this.summaries.get(sessionID);
    if (!this.summaries.delete(sessionID)) return;
    const id = messageID.replace("msg", "prt");
    await this.ask("PATCH", `/session/${sessionID}/message/${messageID}/part/${id}`, {
      id,
      messageID,
      sessionID,
      type: "text",
      text,
    });
  }

  /** @param {any} event */
  async notice(event) {
    const { info, sessionID, error } = event.properties ?? {};
    if (event.type === EVENT) return this.answer(noteIn(event));
    this.models.notice(event);
    const state = this.sessions.get(sessionID ?? info?.sessionID ?? info?.id);
    if (!state) return;
    switch (event.type) {
      case "message.updated":
        if (info.summary === true && info.time.completed) return this.fillIn(info);
        return info.role === "assistant" && this.count(state, info);
      case "session.error":
        state.failure = error && failureOf(error);
        // An overflow comes back as a compaction. Any other failure ends the turn, but may teach the engine something.
        if (error?.name !== "APIError") return;
        return (await this.engine()).afterReply(this.facts(state), { failure: state.failure });
      case "session.idle":
        this.onStock.delete(sessionID);
        this.summaries.delete(sessionID);
        // A subagent's turn is mostly its last, and summaries for it would be wasted.
        return state.info.parentID || (await this.engine()).idle(this.facts(state, true));
      case "session.deleted":
        this.sessions.delete(info.id);
        return (await this.engine()).close(this.facts(state));
    }
  }

  /** @param {import("./channel.js").Note | undefined} note */
  async answer(note) {
    if (note?.command === undefined) return;
    const { session, id, command } = note;
    const [state, busy] = [await this.state(session), await this.ask("GET", "/session/status")];
    this.tell({ session, id, answer: await (await this.engine()).command(this.facts(state, !busy[session]), command) });
  }

  /** @param {any} config changed in place */
  configure(config) {
    config.agent = {
      ...config.agent,
      [AGENT]: { mode: "subagent", hidden: true, permission: { "*": "deny" } },
    };
    // With no tail of its own choosing, the host keeps the one that we name.
    const stock = config.compaction?.tail_turns;
    const get = () => (!this.running || this.running.off || this.onStock.size ? stock : 0);
    config.compaction = Object.defineProperty({ ...config.compaction }, "tail_turns", { get, enumerable: true });
  }
}

/** @param {any} part */
const isRequestToCompact = (part) => part.type === "compaction";

/** @param {{ client: any }} input */
async function server({ client }) {
  if (!isFirstCopy("server")) return {};
  const plugin = new Plugin(client);
  /** @type {Record<string, (input: any, output: any) => unknown>} */
  const hooks = {
    config: (config) => {
      plugin.configure(config);
      plugin.engine().catch(() => {});
    },
    event: ({ event }) => plugin.notice(event),
    dispose: () => plugin.running?.stop(),
    "experimental.chat.messages.transform": (_, { messages }) => plugin.transform(messages),
    "experimental.session.compacting": ({ sessionID }, output) => plugin.compacting(sessionID, output),
    "experimental.text.complete": ({ sessionID }, output) => {
      output.text = plugin.summaries.get(sessionID) ?? output.text;
      plugin.summaries.delete(sessionID);
    },
    "experimental.chat.system.transform": ({ sessionID }, { system }) => {
      const [call, state] = [plugin.models.calls.get(sessionID), plugin.sessions.get(sessionID)];
      if (call) system.splice(0, system.length, call.system);
      // The shorter ones are those of the host's calls for a title or a summary.
      else if (state) state.systemChars = Math.max(state.systemChars ?? 0, system.join("").length);
    },
    "chat.params": ({ sessionID }, output) => {
      const call = plugin.models.calls.get(sessionID);
      if (call?.requests) call.fail({ message: "the reply broke off", status: 503 });
      if (call) call.requests++;
      if (call && output.maxOutputTokens) output.maxOutputTokens = Math.min(output.maxOutputTokens, call.maxTokens);
    },
    "tool.definition": ({ toolID }, output) => {
      if (toolID === TOOL.name) output.jsonSchema = TOOL.parameters; // as `args`, every field would be required
      plugin.toolChars.set(toolID, output.description.length + USUAL_SCHEMA_CHARS);
    },
  };
  /** @type {(args: object, context: any) => Promise<string>} */
  const execute = async (args, { sessionID, abort }) =>
    (await plugin.engine()).recall(plugin.facts(await plugin.state(sessionID)), args, abort);
  // A hook that throws would fail the turn.
  const guarded = Object.entries(hooks).map(([name, hook]) => [
    name,
    async (/** @type {any} */ input, /** @type {any} */ output) => {
      try {
        await hook(input, output);
      } catch (error) {
        plugin.warn(`Backscroll left ${name} to OpenCode: ${messageOf(error)}`);
      }
    },
  ]);
  return {
    ...Object.fromEntries(guarded),
    tool: { [TOOL.name]: { description: TOOL.description, args: {}, execute } },
  };
}

export default { id: "backscroll", server };

// Relays to other plugins, none of which need be installed.

/**
 * @param {Context} ctx
 * @returns {import("./runtime.js").Handlers}
 */
export function neighbours(ctx) {
  return {
    diagnostic({ level, event, details }) {
      ctx.get("pluginDiagnostics")?.record("dsh-backscroll", level, event, details);
    },

    rotationFacts({ session }) {
      const agent = ctx.agents.get(session);
      const core = ctx.get("channelCore");
      if (!agent || !core) return {};
      const { header, seq } = agent.session;
      const { enabled, ownerIdentityId, autoPromote, agentPreset, workspace } =
        ctx.get("memoryDreaming")?.configFile.value ?? {};
      return {
        core: { closed: Boolean(core.closed), sharedDM: core.configFile?.value.sharedDM },
        dream: { enabled, ownerIdentityId, autoPromote, agentPreset, workspace },
        binding: core.closed ? null : bindingOf(core, session),
        isTrusted:
          Boolean(ownerIdentityId) && !core.closed && core.trustedMemorySession(session, ownerIdentityId) === true,
        isChild: Boolean(header.parentSession) || header.origin === "subagent",
        isQuiet: agent.status === "idle" && !agent.inbox.hasPending,
        lastSeq: seq - 1,
        cwd: header.cwd ?? null,
        preset: ctx.get("agentPresets")?.composedPreset(agent.ctx) ?? header.agentPreset ?? "",
      };
    },

    async dream({ session, cwd }, signal) {
      const { memory } = ctx.get("memoryDreaming");
      const started = Date.now();
      const run = await memory.run(cwd, "dream", { signal, sourceSessionId: session, draftOnly: false });
      return { ...run, isSessionRecorded: isRecordedAsRead(memory, session, started) };
    },

    async ensureSession({ id, cwd, preset }, signal) {
      /** @type {{ header: { id: string } }[]} */
      const known = await ctx.get("sessionQuery").listSessions(signal);
      if (known.some(({ header }) => header.id === id)) return;
      await ctx.get("channelCore").controller.create({ sessionId: id, cwd, agentPreset: preset }, signal);
    },

    rotate: (request, signal) => ctx.get("channelCore").rotateTrustedDM({ ...request, signal }),
  };
}

/**
 * Channel Core has no call for this. Where its table cannot be read, it still checks again before it moves anything.
 * @param {any} core
 * @param {string} session
 */
function bindingOf(core, session) {
  if (!core.store?.db) return {};
  const row = core.store.db.prepare("SELECT * FROM bindings WHERE session_id = ?").get(session);
  if (!row) return null;
  const { kind, provider } = JSON.parse(row.data ?? "{}");
  return { kind, provider };
}

/**
 * Dream & Memory lists the messages that it has read, though not in every version or with every setting.
 * @param {any} memory
 * @param {string} session
 * @param {number} since
 */
function isRecordedAsRead(memory, session, since) {
  try {
    const query = "SELECT 1 FROM memory_processed_sources WHERE session = ? AND processed_at >= ? LIMIT 1";
    return Boolean(memory.db.prepare(query).get(session, since));
  } catch {
    return false;
  }
}

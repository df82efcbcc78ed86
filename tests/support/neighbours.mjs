// Stand-ins for Channel Core, Dream & Memory and the diagnostics plugin. Tests steer them through `world`.

import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";

export const inject = ["agents", "sessions"];

export function apply(ctx) {
  const db = new DatabaseSync(":memory:");
  db.exec("CREATE TABLE bindings (session_id TEXT, data TEXT)");
  db.exec("CREATE TABLE memory_processed_sources (session TEXT, processed_at INTEGER)");
  const world = {
    records: [],
    calls: [],
    trusted: new Set(),
    dream: { enabled: true, ownerIdentityId: "owner", autoPromote: true, agentPreset: "", workspace: "" },
    run: {},
    bind(session, kind, isTrusted) {
      db.prepare("INSERT INTO bindings VALUES (?, ?)").run(session, JSON.stringify({ kind, provider: "discord" }));
      if (isTrusted) world.trusted.add(session);
    },
    bound: () =>
      db
        .prepare("SELECT session_id FROM bindings")
        .all()
        .map((row) => row.session_id),
  };
  globalThis.world = world;

  ctx.provide("pluginDiagnostics", { record: (...record) => world.records.push(record) });

  ctx.provide("memoryDreaming", {
    configFile: { value: world.dream },
    memory: {
      db,
      async run(cwd, _kind, { signal, sourceSessionId }) {
        world.calls.push("dream");
        signal.addEventListener("abort", () => world.calls.push("aborted"));
        await world.hold;
        writeFileSync(join(cwd, "DREAMS.md"), "What mattered.");
        const artifacts = [{ path: "DREAMS.md", hash: createHash("sha256").update("What mattered.").digest("hex") }];
        db.prepare("INSERT INTO memory_processed_sources VALUES (?, ?)").run(
          world.reads ?? sourceSessionId,
          Date.now(),
        );
        const counts = { rejected: 0, staged: 1, promoted: 1, sessionCount: 1 };
        return { id: "run-1", state: "completed", ...counts, artifacts, ...world.run };
      },
    },
  });

  ctx.provide("channelCore", {
    closed: false,
    configFile: { value: { sharedDM: true } },
    store: { db },
    trustedMemorySession: (session, owner) => owner === "owner" && world.trusted.has(session),
    controller: {
      create({ sessionId, cwd }) {
        world.calls.push("create");
        ctx.sessions.create(sessionId, { meta: { cwd } });
      },
    },
    rotateTrustedDM({ previous, next, expectedSeq, memoryRunId, artifactHash }) {
      world.calls.push("rotate");
      const isCurrent = expectedSeq === ctx.agents.get(previous).session.seq - 1;
      const code = world.refusal ?? (isCurrent && memoryRunId && artifactHash ? null : "rotation-source-changed");
      if (code) throw Object.assign(new Error(code), { code });
      const { changes } = db.prepare("UPDATE bindings SET session_id = ? WHERE session_id = ?").run(next, previous);
      return { rotated: true, previous, next, bindings: changes };
    },
  });
}

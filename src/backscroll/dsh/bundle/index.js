// The host half of Backscroll. It relays the host's hooks to a Python sidecar, which makes the decisions.

import { readFileSync } from "node:fs";
import Schema from "@deepseek-ai/schemastery";
import { Bridge } from "./host/bridge.js";
import { registerCommands } from "./host/commands.js";
import { commit } from "./host/commit.js";
import { hookTurns } from "./host/hooks.js";
import { complete, modelInfo } from "./host/models.js";
import { registerRoutes } from "./host/routes.js";
import { Sidecar } from "./host/sidecar.js";

export const name = "backscroll";
export const inject = ["agents", "commands", "dshHomePath", "llm", "sessions", "tools"];

// Python validates the settings. Volatile ones apply without a restart.
export const Config = Schema.dict(Schema.any()).volatile();

/**
 * @param {Context} ctx
 * @param {{ get(): Record<string, any> | undefined }} config
 */
export function apply(ctx, config) {
  const engine = JSON.parse(readFileSync(new URL("engine.json", import.meta.url), "utf8"));
  const settings = () => config.get() ?? {};
  const sidecar = new Sidecar({
    python: () => settings().python ?? engine.python,
    database: ctx.dshHomePath("backscroll", "backscroll.db"),
    protocol: engine.protocol,
    handlers: {
      modelInfo: (params, signal) => modelInfo(ctx, params, signal),
      complete: (params, signal) => complete(ctx, params, signal),
      commit: (params, signal) => commit(ctx, params, signal),
    },
    onRestart: () => bridge.resumeIdleWork(),
  });
  const bridge = new Bridge(ctx, sidecar, settings);

  ctx.effect(() => {
    bridge.start();
    return () => sidecar.stop();
  });
  hookTurns(ctx, bridge);
  registerCommands(ctx, bridge, engine.tool);
  registerRoutes(ctx, bridge, settings);
}

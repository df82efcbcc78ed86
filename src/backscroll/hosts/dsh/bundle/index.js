// The host half of Backscroll. It relays the host's hooks to a Python sidecar, which makes the decisions.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import Schema from "@deepseek-ai/schemastery";
import { shippedPythons } from "./desktop.js";
import { Bridge } from "./host/bridge.js";
import { clear } from "./host/clearing.js";
import { registerCommands } from "./host/commands.js";
import { commit } from "./host/commit.js";
import { offerRoutes } from "./host/compactors.js";
import { stockCompact } from "./host/engine.js";
import { hookTurns } from "./host/hooks.js";
import { complete, modelInfo } from "./host/models.js";
import { neighbours } from "./host/neighbours.js";
import { showPins } from "./host/pins.js";
import { createRoutes } from "./host/routes.js";
import { CONTRACT, Environment, Sidecar, TOOL } from "./host/runtime.js";
import { serveThePage } from "./host/web.js";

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
  const routes = createRoutes(() => bridge.tellAll("open"));
  // One for each profile, since two profiles can hold different versions.
  const profile = import.meta.url.match(/.*\/profiles\/([^/]+)\//)?.[1] ?? "other";
  const environment = new Environment(
    fileURLToPath(new URL(engine.project ?? ".", import.meta.url)),
    ctx.dshHomePath("backscroll", "environments", profile),
    () => {
      bridge.start();
      bridge.tellAll("idle");
    },
    shippedPythons(ctx.dshHomePath()),
  );
  const sidecar = new Sidecar({
    python: () => settings().python ?? engine.python ?? environment.python(settings().semantic),
    module: "backscroll.hosts.dsh.sidecar",
    database: ctx.dshHomePath("backscroll", "backscroll.db"),
    protocol: engine.protocol ?? CONTRACT.protocol,
    handlers: {
      ...neighbours(ctx),
      modelInfo: (params, signal) => modelInfo(ctx, params, signal),
      complete: (params, signal) => complete(ctx, routes, params, signal),
      commit: (params, signal) => commit(ctx, routes, params, signal),
      holdNextStep: ({ session }) => void bridge.stepWanted.add(ctx.agents.get(session)),
      edit: (params) => clear(ctx, bridge, params),
      ownCompact: (params, signal) => stockCompact(ctx, params, signal),
    },
    onRestart: () => bridge.tellAll("idle"),
    env: environment.variables,
  });
  /** @type {Bridge} */
  const bridge = new Bridge(ctx, sidecar, settings, routes);

  ctx.effect(() => {
    bridge.start();
    return () => {
      sidecar.stop();
      environment.stop();
    };
  });
  offerRoutes(ctx, routes.service);
  hookTurns(ctx, bridge);
  showPins(ctx, bridge);
  registerCommands(ctx, bridge, TOOL);
  serveThePage(ctx, bridge, settings);
}

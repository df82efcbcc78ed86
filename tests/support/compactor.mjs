// A stand-in for another compaction plugin: it takes the names that Backscroll also wants.

export const inject = ["tools"];

export async function apply(ctx, { recall, routes, delay = 0 }) {
  if (delay) await new Promise((resolve) => setTimeout(resolve, delay));
  if (routes) ctx.provide("compactionRoutes", { apiVersion: 1, isTheirs: true });
  if (!recall) return;
  ctx.tools.register({
    name: "lcm_recall",
    description: "Their recall.",
    parameters: { type: "object", properties: { query: { type: "string" } } },
    output: { schema: { type: "string" }, render: (_, text) => [{ type: "text", text }] },
    execute: async () => "their answer",
  });
}

// A test plugin: runs code inside the host on request, since SDK prompts run no slash commands.

import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

export const inject = ["agents", "commands", "loader"];

const AsyncFunction = (async () => {}).constructor;

export function apply(ctx, { portFile }) {
  const server = createServer(async (request, response) => {
    const { code, args } = JSON.parse(await text(request));
    try {
      const result = await new AsyncFunction("ctx", ...Object.keys(args), code)(ctx, ...Object.values(args));
      response.end(JSON.stringify({ result }));
    } catch (error) {
      response.end(JSON.stringify({ error: error.stack }));
    }
  });
  server.listen(0, "127.0.0.1", () => writeFileSync(portFile, String(server.address().port))).unref();
  ctx.effect(() => () => server.close());
}

// An extension for pi: it goes back as /tree does, which has no RPC command, and adds a message to each request.

export default function (pi) {
  pi.registerCommand("back", { handler: (id, ctx) => ctx.navigateTree(id, { summarize: false }) });
  pi.on("context", ({ messages }) => ({
    messages: [...messages, { role: "user", content: "A neighbour's note.", timestamp: 1 }],
  }));
}

// What the host's page lends us: its React and primitives, and its authenticated routes.

/** @type {typeof import("react")} */
export let React;
/** @type {(type: any, props?: any, ...children: any[]) => import("react").ReactElement} */
export let h;
/** @type {typeof import("react-dom").createPortal} */
export let createPortal;
/** @type {Record<"Button" | "Checkbox" | "Input" | "Switch", any>} */
export let ui;

/** @param {(name: string) => any} require */
export function provide(require) {
  React = require("react");
  h = React.createElement;
  createPortal = require("react-dom").createPortal;
  ui = require("@deepseek-ai/dsh-client-ui-primitives");
}

/**
 * What it throws has a `phrase`, for `worded`.
 * @param {string} route
 * @param {object} [body]
 */
export async function call(route, body) {
  const post = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const url = new URL(`api/backscroll/${route}`, document.baseURI);
  url.searchParams.set("language", document.documentElement.lang);
  const response = await fetch(url, post).catch(() => {
    throw failure({ code: "error.unreachable", message: "DSH cannot be reached." });
  });
  if (!response.ok) throw failure({ code: "error.unexpected", message: `HTTP ${response.status}` });
  const answer = await response.json();
  if (typeof answer.error === "string") throw failure(answer.reason ?? { message: answer.error });
  return answer;
}

/** @param {import("./phrases.js").Phrase} phrase */
function failure(phrase) {
  return Object.assign(new Error(phrase.message), { phrase });
}

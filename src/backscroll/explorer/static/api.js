// Asking the server, and the shapes of its answers.

import { box, el, fill } from "./dom.js";
import { say } from "./words.js";

/**
 * @typedef {import("./words.js").Word} Word
 * @typedef {{first: number, last: number}} Stretch
 * @typedef {{offset: number, size: number, total: number}} Paging
 * @typedef {Paging & {pieces: string[], matches: number, match: number, earlier: number}} TextPage
 * @typedef {{preview: string, pieces?: string[], kept?: boolean, start?: number, query?: string,
 *   holds?: "whole" | "words" | "related" | "neighbour"}} Preview
 * @typedef {Preview & {seq: number, origin: Word, tools: string, state: Word, tokens: number, time: number | null,
 *   shortened: {how: "cleared" | "cut", tokens: number} | null}} EventLine
 * @typedef {Preview & Stretch & {id: string, kind: Word, level: number, parent?: string | null}} NodeLine
 * @typedef {Preview & Stretch & {checkpoint: number, tokens: number}} CheckpointLine
 * @typedef {Preview & {pins: "sent" | "due", tokens: number}} PinsLine
 * @typedef {EventLine | NodeLine | CheckpointLine | PinsLine} Line
 * @typedef {Paging & {rows: Line[]}} Lines
 * @typedef {(EventLine | NodeLine) & {session: string}} Hit
 * @typedef {{query: string, rows: Hit[], absent: string[], more: boolean, stoppedAt: number | null}} Found
 * @typedef {{session: string, title: string | null, project: string | null, parent: string | null,
 *   started: number, updated: number}} Labels
 * @typedef {Labels & {format: string, events: number, tokens: number}} Session
 * @typedef {Stretch & {live: number, covered: number, other: number, has_user: number}} Bar
 * @typedef {Stretch & {step: number, bars: Bar[], nodes: NodeLine[]}} Timeline
 * @typedef {{id: number, seq: number | null, origin: Word, text: string}} Pin
 * @typedef {{name: string, seq: number, kept: boolean}} Mention
 * @typedef {{compaction: number, number: number, created: number, tokens_before: number, tokens_after: number,
 *   events: number, calls: number, reused: number, input_tokens: number, output_tokens: number, seconds: number,
 *   model: string | null, digest: boolean, external: boolean, cleared?: boolean}} Cost
 *
 * @typedef {object} Answers
 * @property {Paging & {rows: Session[], projects: string[]}} sessions
 * @property {Found & {sessions: Labels[], problems: string[]}} searchAll
 * @property {Session & {last: number, viewTokens: number, toolTokens: number,
 *   clearedTokens: number, checkpoint: number | null, compactions: number, pins: Pin[]}} overview
 * @property {{id: number}} pin
 * @property {{id: number}} unpin
 * @property {Timeline} timeline
 * @property {Lines} view
 * @property {PinsLine & {text: TextPage}} pins
 * @property {Lines} events
 * @property {EventLine & {text: TextPage, path: NodeLine[], original: number, before: number | null,
 *   after: number | null, shown: TextPage | null}} event
 * @property {NodeLine & {text: TextPage, path: NodeLine[], sources: Lines}} node
 * @property {CheckpointLine & {status: "current" | "superseded" | "undone", text: TextPage, sources: Lines}} checkpoint
 * @property {Found & {named: {asked: number, line: EventLine} | null}} search
 * @property {Paging & {rows: Cost[]}} compactions
 * @property {Cost & Stretch & {seq: number | null, messages: Lines, files: Mention[], names: Mention[],
 *   unread: number} | {undone: true}} compaction
 */

/**
 * @template {keyof Answers} Question
 * @param {Question} question @param {object} [details] @returns {Promise<Answers[Question]>}
 */
export async function ask(question, details) {
  const body = JSON.stringify({ ...details, ask: question });
  const answer = await fetch(location.href, { method: "POST", headers: { "content-type": "application/json" }, body })
    .then((response) => response.json())
    .catch(() => ({ error: say("unreachable") }));
  if (answer.error) throw new Error(answer.error);
  return answer;
}

/** @type {WeakMap<HTMLElement, unknown>} */
const awaited = new WeakMap();

/**
 * Fill an element from an answer, or show why there is none. Of overlapping loads, the last one asked for wins.
 * @template Answer
 * @param {HTMLElement} element @param {Promise<Answer>} pending
 * @param {(answer: Answer) => import("./dom.js").Child[]} draw
 */
export async function load(element, pending, draw) {
  awaited.set(element, pending);
  element.ariaBusy = "true";
  const [outcome] = await Promise.allSettled([pending]);
  if (awaited.get(element) !== pending) return;
  element.ariaBusy = null;
  if (outcome.status === "fulfilled") fill(element, ...draw(outcome.value));
  else fill(element, box("error", el("p", { role: "alert" }, outcome.reason.message)));
}

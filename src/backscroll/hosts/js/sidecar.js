// Keeps one Python sidecar running.

import { spawn } from "node:child_process";
import { CodedError, Gone, messageOf, Peer } from "./peer.js";

const PAUSE_MS = 30_000; // before another try at a sidecar that would not start
const SILENCE_MS = 30_000; // without an answer to a ping, it counts as hung
const MOST_STARTS_A_MINUTE = 6;
// It calls models through the host, so it is given no key.
const INHERITED = /^(PATH|HOME|USERPROFILE|APPDATA|SYSTEMROOT|TE?MP|TMPDIR|LANG|LC_.*|PYTHON.*|(DY)?LD_LIBRARY_PATH)$/i;
// What it takes to fetch the model for search by meaning.
const FOR_THE_HUB = /^(HF_(HOME|ENDPOINT|HUB_.*)|XDG_CACHE_HOME|SSL_CERT_(FILE|DIR)|(HTTPS?|ALL|NO)_PROXY)$/i;

/**
 * @typedef {object} Options
 * @property {() => string} python throws while there is none
 * @property {string} module the Python module to run
 * @property {string} database
 * @property {number} protocol
 * @property {import("./peer.js").Handlers} handlers
 * @property {() => void} onRestart
 * @property {Record<string, string | undefined>} [env] more variables for it
 * @property {boolean} [isQuiet] set where the host draws on the terminal, which its warnings would garble
 */

export class Sidecar {
  /** @type {{ python: string, ready: Promise<Peer>, kill(): void, failedAt?: number } | undefined} */
  #current;
  /** @type {number[]} */
  #starts = [];
  isStopped = false;
  #options;

  /** @param {Options} options */
  constructor(options) {
    this.#options = options;
  }

  /**
   * A call that a dying sidecar took with it is made once more, to a new one.
   * @param {string} method
   * @param {() => object} params
   * @param {AbortSignal} [signal]
   */
  async call(method, params, signal) {
    const attempt = async () => (await this.ready()).call(method, params(), signal);
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof Gone)) throw error;
      return attempt();
    }
  }

  async ready() {
    if (this.isStopped) throw new CodedError("off.unloaded", "the plugin was unloaded");
    const python = this.#options.python();
    const failedAt = this.#current?.failedAt;
    if (this.#current?.python !== python || (failedAt && Date.now() - failedAt > PAUSE_MS)) {
      this.#current?.kill();
      this.#current = this.#start(python);
    }
    return this.#current.ready;
  }

  stop() {
    this.isStopped = true;
    this.#current?.kill();
  }

  /** @param {string} python */
  #start(python) {
    const { module, database, protocol, handlers, onRestart } = this.#options;
    this.#starts = [...this.#starts.filter((time) => Date.now() - time < 60_000), Date.now()];
    const inherited = Object.entries(process.env).filter(([name]) => INHERITED.test(name) || FOR_THE_HUB.test(name));
    // On Windows, its errors would come in the system's code page.
    const env = { ...Object.fromEntries(inherited), PYTHONIOENCODING: "utf-8", ...this.#options.env };
    // -P keeps a "backscroll" folder in the user's project from being imported in our place.
    const child = spawn(python, ["-P", "-m", module, database], { env, windowsHide: true });
    const peer = new Peer(child.stdout, child.stdin, handlers);
    const kill = () => void child.kill("SIGKILL");
    let lastWords = "";
    let isUp = false;

    const hello = async () => {
      const timer = setTimeout(kill, SILENCE_MS).unref();
      await peer.call("hello", { protocol }).finally(() => clearTimeout(timer));
    };
    const watchdog = setInterval(() => hello().catch(() => {}), SILENCE_MS).unref();
    const ended = (/** @type {string} */ reason) => {
      clearInterval(watchdog);
      peer.close(reason);
      if (!isUp || this.#current !== running || this.isStopped) return;
      if (this.#starts.length >= MOST_STARTS_A_MINUTE) {
        running.failedAt = Date.now();
      } else {
        this.#current = undefined;
        onRestart();
      }
    };

    child.stdin.on("error", () => {}); // "close" reports it
    child.stderr.setEncoding("utf8").on("data", (/** @type {string} */ text) => {
      lastWords = text.trim().split("\n").pop() || lastWords;
      if (isUp && !this.#options.isQuiet) process.stderr.write(`backscroll: ${text}`);
    });
    child.on("error", (error) => ended(error.message));
    child.on("close", (code, signal) => ended(`the sidecar ended (${signal ?? code}) ${lastWords}`.trim()));

    const ready = hello().then(
      () => {
        isUp = true;
        return peer;
      },
      (error) => {
        running.failedAt = Date.now();
        kill();
        const detail = error instanceof CodedError ? error.phrase : messageOf(error);
        const message = `its sidecar cannot start with ${python}: ${messageOf(error)}`;
        throw new CodedError("off.cannot_start", message, { python, detail });
      },
    );
    /** @type {{ python: string, ready: Promise<Peer>, kill(): void, failedAt?: number }} */
    const running = { python, ready, kill };
    return running;
  }
}

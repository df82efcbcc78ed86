// The Python environment that the plugin makes for itself, from the engine's source that it carries.

import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { CodedError } from "./peer.js";
import { causeOf, findInstallers, pythonIn } from "./python.js";

const LONGEST_PAUSE_MINUTES = 15; // the pause after a failed set-up doubles from one minute to this
const FINISHED = "finished"; // it holds the path that the installer gave
const BYTECODE = "bytecode";
const SETTING_UP = new CodedError(
  "off.setting_up",
  "it is setting up its Python environment, which takes a minute or two",
);
const NO_PYTHON = new CodedError(
  "off.no_python",
  "it needs uv, or Python 3.11 or newer (on Debian and Ubuntu, with python3-venv); install one and restart the agent",
);

/**
 * Each attempt has a folder of its own, VERSION-PID-RANDOM, which counts only once it is marked as finished.
 * So hosts that start together need no lock, and an attempt that was killed is never used.
 */
export class Environment {
  /** @type {string | undefined} */
  #python;
  /** @type {(() => CodedError) | undefined} set during a set-up, and the pause after one that failed */
  #whyNot;
  #failures = 0;
  /** @type {NodeJS.Timeout | undefined} */
  #pause;
  #stopped = new AbortController();
  #project;
  #parent;
  #onChange;
  #shipped;

  /**
   * @param {string} project the folder with the engine's pyproject.toml
   * @param {string} parent where the environments are kept
   * @param {() => void} onChange is to call `python` again: a set-up has ended, or the next try is due
   * @param {string[]} [shipped] the interpreters that come with the host
   */
  constructor(project, parent, onChange, shipped = []) {
    this.#project = project;
    this.#parent = parent;
    this.#onChange = onChange;
    this.#shipped = shipped;
  }

  /** For a process that runs in it. Bytecode beside a shipped interpreter would break the seal of a signed app. */
  get variables() {
    return this.#shipped.length ? { PYTHONPYCACHEPREFIX: join(this.#parent, BYTECODE) } : {};
  }

  /**
   * Never waits: until there is an interpreter it throws the reason, and sets one up in the background.
   * @param {boolean} [isSemantic] whether a new one gets that extra, which is too large to give to everyone
   */
  python(isSemantic) {
    if (this.#python && existsSync(this.#python)) return this.#python;
    if (this.#whyNot) throw this.#whyNot();
    const version = versionOf(this.#project);
    const finished = this.#folders().find((name) => name.startsWith(version) && this.#isUsable(name));
    if (finished) {
      this.#python = pythonIn(join(this.#parent, finished));
      return this.#python;
    }
    this.#whyNot = () => SETTING_UP;
    this.#setUp(version, isSemantic ? ["redact,semantic", "redact"] : ["redact"]).then(
      () => this.#become(undefined),
      (error) => this.#tryLater(error),
    );
    throw SETTING_UP;
  }

  stop() {
    this.#stopped.abort();
    clearTimeout(this.#pause);
  }

  /** @param {(() => CodedError) | undefined} whyNot */
  #become(whyNot) {
    this.#whyNot = whyNot;
    if (!this.#stopped.signal.aborted) this.#onChange();
  }

  /** @param {unknown} error */
  #tryLater(error) {
    const minutes = Math.min(2 ** this.#failures++, LONGEST_PAUSE_MINUTES);
    const due = Date.now() + minutes * 60_000;
    this.#pause = setTimeout(() => this.#become(undefined), minutes * 60_000).unref();
    this.#become(() => (error === NO_PYTHON ? NO_PYTHON : failed(causeOf(error), minutes, due)));
  }

  /**
   * @param {string} version
   * @param {string[]} choices of extras, best first: one that has no wheels here must not cost the engine
   */
  async #setUp(version, choices) {
    /** @type {unknown} */
    let failure = NO_PYTHON;
    for (const extras of choices) {
      for await (const install of findInstallers(this.#shipped, this.#stopped.signal)) {
        await mkdir(this.#parent, { recursive: true });
        const folder = await mkdtemp(join(this.#parent, `${version}-${process.pid}-`));
        try {
          const base = await install(folder, `${this.#project}[${extras}]`);
          await writeFile(join(folder, FINISHED), existsSync(base) ? base : "");
          return await this.#removeStale(version);
        } catch (error) {
          failure = error;
          await remove(folder);
        }
      }
    }
    throw failure;
  }

  /** @param {string} version */
  async #removeStale(version) {
    for (const name of this.#folders()) {
      const isKept = this.#isUsable(name) ? name.startsWith(version) : isRunning(Number(name.split("-")[1]));
      if (!isKept) await remove(join(this.#parent, name));
    }
    await remove(join(this.#parent, BYTECODE));
  }

  #folders() {
    return existsSync(this.#parent) ? readdirSync(this.#parent).filter((name) => /^[\da-f]{8}-\d+-/.test(name)) : [];
  }

  /** @param {string} name */
  #isUsable(name) {
    const folder = join(this.#parent, name);
    if (!existsSync(join(folder, FINISHED)) || !existsSync(pythonIn(folder))) return false;
    const base = readFileSync(join(folder, FINISHED), "utf8");
    return !base || existsSync(base);
  }
}

/**
 * From the content, since two commits of the repository can have one version number.
 * @param {string} project
 */
function versionOf(project) {
  const files = readdirSync(join(project, "src"), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && !entry.name.endsWith(".pyc"))
    .map((entry) => join(entry.parentPath, entry.name));
  const hash = createHash("sha256");
  for (const file of [join(project, "pyproject.toml"), ...files.sort()]) hash.update(readFileSync(file));
  return hash.digest("hex").slice(0, 8);
}

/**
 * The message holds for the whole pause, since the hosts announce each one that is new.
 * @param {string} detail
 * @param {number} minutes the pause
 * @param {number} due when it ends
 */
function failed(detail, minutes, due) {
  const pause = minutes === 1 ? "a minute" : `${minutes} minutes`;
  const message = `its Python environment could not be set up: ${detail}. It will try again within ${pause}`;
  const seconds = Math.max(1, Math.ceil((due - Date.now()) / 1000));
  return new CodedError("off.setup_failed", message, { detail, seconds });
}

/**
 * What cannot be removed now is left for the next set-up.
 * @param {string} folder
 */
function remove(folder) {
  return rm(folder, { recursive: true, force: true }).catch(() => {});
}

/** @param {number} pid */
function isRunning(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

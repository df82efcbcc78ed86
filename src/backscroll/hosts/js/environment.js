// The Python environment that the plugin makes for itself, from the engine's source that it carries.

import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { CodedError, messageOf } from "./peer.js";
import { findInstallers, pythonIn } from "./python.js";

const PAUSE_MS = 60_000; // before another try at a set-up that failed
const FINISHED = "finished";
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
  #notReady = SETTING_UP;
  #nextTry = 0;
  #stopped = new AbortController();
  #project;
  #parent;
  #onEnded;

  /**
   * @param {string} project the folder with the engine's pyproject.toml
   * @param {string} parent where the environments are kept
   * @param {() => void} onEnded called after a set-up, whether it worked or not
   */
  constructor(project, parent, onEnded) {
    this.#project = project;
    this.#parent = parent;
    this.#onEnded = onEnded;
  }

  /**
   * Never waits: until there is an interpreter it throws the reason, and sets one up in the background.
   * @param {boolean} [isSemantic] whether a new one gets that extra, which is too large to give to everyone
   */
  python(isSemantic) {
    if (this.#python && existsSync(this.#python)) return this.#python;
    if (Date.now() < this.#nextTry) throw this.#notReady;
    const version = versionOf(this.#project);
    const finished = this.#folders().find((name) => name.startsWith(version) && this.#isUsable(name));
    if (finished) {
      this.#python = pythonIn(join(this.#parent, finished));
      return this.#python;
    }
    this.#nextTry = Number.POSITIVE_INFINITY;
    this.#setUp(version, isSemantic ? ["redact,semantic", "redact"] : ["redact"])
      .then(
        () => {
          this.#nextTry = 0;
        },
        (error) => {
          this.#nextTry = Date.now() + PAUSE_MS;
          this.#notReady = error === NO_PYTHON ? error : failed(error);
        },
      )
      .then(() => this.#stopped.signal.aborted || this.#onEnded());
    throw this.#notReady;
  }

  stop() {
    this.#stopped.abort();
  }

  /**
   * @param {string} version
   * @param {string[]} choices of extras, best first: one that has no wheels here must not cost the engine
   */
  async #setUp(version, choices) {
    /** @type {unknown} */
    let failure = NO_PYTHON;
    const installers = await findInstallers(this.#stopped.signal);
    for (const { install, extras } of choices.flatMap((extras) => installers.map((install) => ({ install, extras })))) {
      this.#notReady = SETTING_UP;
      await mkdir(this.#parent, { recursive: true });
      const folder = await mkdtemp(join(this.#parent, `${version}-${process.pid}-`));
      try {
        await install(folder, `${this.#project}[${extras}]`);
        await writeFile(join(folder, FINISHED), "");
        return await this.#removeStale(version);
      } catch (error) {
        failure = error;
        await remove(folder);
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
  }

  #folders() {
    return existsSync(this.#parent) ? readdirSync(this.#parent).filter((name) => /^[\da-f]{8}-\d+-/.test(name)) : [];
  }

  /** @param {string} name */
  #isUsable(name) {
    const folder = join(this.#parent, name);
    return existsSync(join(folder, FINISHED)) && existsSync(pythonIn(folder));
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

/** @param {any} error */
function failed(error) {
  const detail = error?.stderr?.trim().split("\n").slice(-3).join(" ") || messageOf(error);
  return new CodedError("off.setup_failed", `its Python environment could not be set up: ${detail}`, { detail });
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

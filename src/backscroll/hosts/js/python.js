// Finds uv or Python on this machine, and says how each of them installs the engine.

import { execFile } from "node:child_process";
import { readdir } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";
import { promisify } from "node:util";
import { messageOf } from "./peer.js";

const IS_WINDOWS = process.platform === "win32";
const IS_MAC = process.platform === "darwin";
const PYTHON = IS_WINDOWS ? /^py(thon(3(\.\d+)?)?)?\.exe$/i : /^python(3(\.\d+)?)?$/;
const APPLES_PYTHON = "/usr/bin/python3"; // too old, or else a stub that opens an installer's window
const PROBE_MS = 30_000;
// Debian ships ensurepip apart from Python, and venv fails without it. Two names of one Python print the same.
const IDENTIFY = "import ensurepip, sys; assert sys.version_info >= (3, 11); print(sys.base_prefix, sys.version)";
// An install can succeed and still not load, as when a signed Python refuses libraries that others built.
const LOAD_ENGINE = `
import os, sys, backscroll.hosts.core.sidecar
print(os.path.join(sys.base_prefix, f"python3{sys.version_info.minor}.dll") if os.name == "nt" else os.__file__)`;
// What it takes to reach a package index. No model's key, and no PYTHONPATH, whose packages pip would count as there.
const INHERITED =
  /^(HOME|USERPROFILE|(LOCAL)?APPDATA|PROGRAMDATA|SYSTEMROOT|PATHEXT|PROCESSOR_ARCHITECTURE|TE?MP|TMPDIR|LANG|(LC|PIP|UV|XDG|SSL|PYENV)_.*|.*_(PROXY|CA_BUNDLE)|(DY)?LD_LIBRARY_PATH)$/i;
// Nothing is written beside an interpreter, which may lie in a signed app.
const SETTINGS = { PIP_DISABLE_PIP_VERSION_CHECK: "1", PYTHONDONTWRITEBYTECODE: "1", PYTHONUTF8: "1" };
// An app that was started from the desktop lacks the shell's PATH.
const USUAL_FOLDERS = [join(homedir(), ".local", "bin"), ...(IS_MAC ? ["/opt/homebrew/bin", "/usr/local/bin"] : [])];
// pip ends with a frame around the cause, and says the same thing once for each retry.
const FRAME =
  /^note:|subprocess|exit code:|lines of output|end of output|above for (output|details)|Could not find a version/;
const CLUTTER = /^.*connection broken by '|': \/\S*$|<[^<>]* object at \w+>[:,] |^(error|cause|caused by|hint): /gi;

/**
 * Resolves to a file of the Python that the environment rests on, which is gone once that is moved or upgraded.
 * @typedef {(folder: string, requirement: string) => Promise<string>} Installer
 */

/** @param {string} folder a virtual environment */
export function pythonIn(folder) {
  return join(folder, IS_WINDOWS ? "Scripts/python.exe" : "bin/python");
}

/**
 * In the order to try them. uv reads none of pip's settings, so pip may succeed where it fails.
 * @param {string[]} shipped the host's own interpreters. They come last, since it replaces them as it pleases
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Installer>}
 */
export async function* findInstallers(shipped, signal) {
  const inherited = Object.entries(process.env).filter(([name]) => INHERITED.test(name));
  const folders = [...new Set([...(process.env.PATH ?? "").split(delimiter), ...USUAL_FOLDERS])].filter(isAbsolute);
  const env = { ...Object.fromEntries(inherited), ...SETTINGS, PATH: folders.join(delimiter) };
  const options = { env, cwd: homedir(), windowsHide: true, signal };
  const run = async (/** @type {string[]} */ [program, ...args], timeout = 0) =>
    (await promisify(execFile)(program, args, { ...options, timeout })).stdout.trim();
  const probe = (/** @type {string[]} */ command) => run(command, PROBE_MS).catch(() => "");
  const load = (/** @type {string} */ folder) => run([pythonIn(folder), "-P", "-c", LOAD_ENGINE]);

  if (await probe(["uv", "--version"])) {
    yield async (folder, requirement) => {
      await run(["uv", "venv", "--quiet", "--no-project", "--python", ">=3.11", folder]);
      await run(["uv", "pip", "install", "--quiet", "--python", pythonIn(folder), requirement]);
      return load(folder);
    };
  }
  const tried = new Set();
  for (const python of [...(await Promise.all(folders.map(pythonsIn))).flat(), ...shipped]) {
    const identity = await probe([python, "-P", "-c", IDENTIFY]);
    if (!identity || tried.has(identity)) continue;
    tried.add(identity);
    yield async (folder, requirement) => {
      await run([python, "-P", "-m", "venv", "--clear", folder]);
      await run([pythonIn(folder), "-P", "-m", "pip", "install", "--quiet", "--no-input", "--no-compile", requirement]);
      return load(folder);
    };
  }
}

/**
 * Why an installer failed, in one line.
 * @param {any} error
 */
export function causeOf(error) {
  const said = /** @type {string} */ (error?.stderr || error?.stdout || messageOf(error));
  const lines = said.split("\n").map((line) => line.trim());
  const causes = lines.filter((line) => line && !FRAME.test(line)).map((line) => line.replace(CLUTTER, ""));
  return [...new Set(causes)].slice(-4).join("; ").replace(/\.$/, "");
}

/** @param {string} folder */
async function pythonsIn(folder) {
  const names = (await readdir(folder).catch(() => [])).filter((name) => PYTHON.test(name));
  return names.sort().flatMap((name) => (IS_MAC && join(folder, name) === APPLES_PYTHON ? [] : join(folder, name)));
}

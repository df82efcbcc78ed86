// Finds uv or Python on this machine, and says how each of them installs the engine.

import { execFile } from "node:child_process";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";

const PYTHONS = ["python3", "python", "py", "python3.15", "python3.14", "python3.13", "python3.12", "python3.11"];
// Debian ships ensurepip apart from Python, and venv fails without it.
const IS_SUITABLE = "import ensurepip, sys; sys.exit(sys.version_info < (3, 11))";
// What it takes to reach a package index. No model's key, and no PYTHONPATH, whose packages pip would count as there.
const INHERITED =
  /^(HOME|USERPROFILE|(LOCAL)?APPDATA|PROGRAMDATA|SYSTEMROOT|PATHEXT|TE?MP|TMPDIR|LANG|(LC|PIP|UV|XDG|SSL|PYENV)_.*|.*_(PROXY|CA_BUNDLE)|(DY)?LD_LIBRARY_PATH)$/i;
// An app that was started from the desktop lacks the shell's PATH.
const USUAL_FOLDERS = [
  join(homedir(), ".local", "bin"),
  ...(process.platform === "darwin" ? ["/opt/homebrew/bin", "/usr/local/bin"] : []),
];

/** @typedef {(folder: string, requirement: string) => Promise<void>} Installer */

/** @param {string} folder a virtual environment */
export function pythonIn(folder) {
  return join(folder, process.platform === "win32" ? "Scripts/python.exe" : "bin/python");
}

/**
 * In the order to try them. uv reads none of pip's settings, so pip may succeed where it fails.
 * @param {AbortSignal} signal
 */
export async function findInstallers(signal) {
  const inherited = Object.entries(process.env).filter(([name]) => INHERITED.test(name));
  const PATH = [process.env.PATH, ...USUAL_FOLDERS].filter(Boolean).join(delimiter);
  const env = { ...Object.fromEntries(inherited), PATH, PIP_DISABLE_PIP_VERSION_CHECK: "1" };
  const options = { env, cwd: homedir(), windowsHide: true, signal };
  const run = (/** @type {string[]} */ ...[program, ...args]) => promisify(execFile)(program, args, options);
  const works = (/** @type {string[]} */ ...command) => run(...command).then(Boolean, () => false);

  /** @type {Installer[]} */
  const installers = [];
  if (await works("uv", "--version")) {
    installers.push(async (folder, requirement) => {
      await run("uv", "venv", "--quiet", "--no-project", "--python", ">=3.11", folder);
      await run("uv", "pip", "install", "--quiet", "--python", pythonIn(folder), requirement);
    });
  }
  for (const python of PYTHONS) {
    if (!(await works(python, "-I", "-c", IS_SUITABLE))) continue;
    installers.push(async (folder, requirement) => {
      await run(python, "-I", "-m", "venv", "--clear", folder);
      await run(pythonIn(folder), "-I", "-m", "pip", "install", "--quiet", "--no-input", "--no-compile", requirement);
    });
    break;
  }
  return installers;
}

// Where the desktop app keeps the Python that it ships.

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";

const PYTHON = join("dependencies", "python", process.platform === "win32" ? "python.exe" : "bin/python3");

/**
 * The copy in the home comes last: the app replaces it after an update, which Windows refuses while we run on it.
 * @param {string} home DSH's
 */
export function shippedPythons(home) {
  const app = dirname(process.execPath); // the app runs the host on its own executable
  const runtimes = [
    join(app, "resources", "runtime", "primary-runtime"),
    join(app, "..", "Resources", "runtime", "primary-runtime"), // macOS
    join(home, "dsh-runtimes", "dsh-primary-runtime"),
  ];
  return runtimes.map((runtime) => join(runtime, PYTHON)).filter(existsSync);
}

// In an installed bundle this file points at a copy of the runtime.

export * from "../../../js/index.js";

// pi and OpenCode give these modules to a plugin, so none of them is installed here.
declare module "@earendil-works/*";
declare module "@opentui/solid";
declare module "solid-js";

// pi and OpenCode give these modules to a plugin, so none of them is installed here.
declare module "@earendil-works/*";
declare module "opentui:runtime-module:%40opentui%2Fsolid";
declare module "opentui:runtime-module:solid-js";

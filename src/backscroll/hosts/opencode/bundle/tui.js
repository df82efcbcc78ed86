// The half of the plugin that runs in OpenCode's terminal: the commands and the status line.

// The host lends these under such ids. Their plain names are not found when it has installed us from a packed file.
import { createElement, insert, setProp } from "opentui:runtime-module:%40opentui%2Fsolid";
import { createSignal } from "opentui:runtime-module:solid-js";
import { isFirstCopy } from "../../js/index.js";
import { EVENT, eventOf, noteIn } from "./channel.js";

// A slash command takes no arguments here, so a menu and a prompt ask for them.
const MENU = [
  { value: "status", title: "Status and pins" },
  { value: "compact", title: "Compact now", asks: "What should the summary keep? (optional)" },
  { value: "pin", title: "Pin a note or an event", asks: "The text, or #SEQ" },
  { value: "unpin", title: "Remove a pin", asks: "The pin's number" },
  { value: "explore", title: "Link to the explorer" },
];

/** @param {any} api */
async function tui(api) {
  if (!isFirstCopy("tui")) return;
  const { dialog, toast, DialogAlert, DialogPrompt, DialogSelect } = api.ui;
  const [statuses, setStatuses] = createSignal({});
  const session = () => api.route.current.params?.sessionID;
  /** @type {Map<string | undefined, string>} the commands that await their answers */
  const asked = new Map();

  const send = (/** @type {string} */ name, text = "") => {
    const id = crypto.randomUUID();
    asked.set(id, name);
    dialog.clear();
    api.client.tui.publish({ body: eventOf({ session: session(), id, command: `${name} ${text}`.trim() }) });
  };
  const choose = (/** @type {(typeof MENU)[number]} */ { value, title, asks }) => {
    const onConfirm = (/** @type {string} */ text) => send(value, text);
    if (asks) dialog.replace(() => DialogPrompt({ title, placeholder: asks, onConfirm }));
    else send(value);
  };
  const inSession = (/** @type {() => void} */ run) => () =>
    session() ? run() : toast({ variant: "info", message: "Open a session first." });
  const menu = () => DialogSelect({ title: "Backscroll", options: MENU, onSelect: choose });

  api.keymap.registerLayer({
    commands: [
      { slashName: "backscroll", title: "Backscroll: status, pins and explorer", run: () => dialog.replace(menu) },
      { slashName: "compact-focus", title: "Backscroll: compact with a focus", run: () => choose(MENU[1]) },
    ].map((command) => ({
      ...command,
      name: `backscroll.${command.slashName}`,
      namespace: "palette",
      category: "Session",
      run: inSession(command.run),
    })),
  });

  api.event.on(EVENT, (/** @type {any} */ event) => {
    const note = noteIn(event);
    if (note?.status !== undefined) setStatuses({ ...statuses(), [note.session]: note.status });
    if (!note?.answer || (note.id ? !asked.has(note.id) : note.session !== session())) return;
    const message = note.answer;
    // A compaction ends later, when a dialog would break into the user's typing.
    if (!note.id || asked.get(note.id) === "compact") toast({ title: "Backscroll", message, duration: 8000 });
    else dialog.replace(() => DialogAlert({ title: "Backscroll", message }));
    asked.delete(note.id);
  });

  api.slots.register({
    slots: {
      session_prompt_right: (/** @type {unknown} */ _, /** @type {any} */ props) => {
        const text = createElement("text");
        setProp(text, "fg", api.theme.current.textMuted);
        insert(text, () => statuses()[props.session_id] ?? "");
        return text;
      },
    },
  });
}

export default { id: "backscroll", tui };

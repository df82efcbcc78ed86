// The words of preview, redo and fork: English, then Chinese.

/** @type {Record<string, [string, string]>} */
export const EDITING_WORDS = {
  editing: ["Preview and redo", "预览与重做"],
  "editing.focus": ["What to focus on (optional)", "关注重点（可选）"],
  "editing.preview": ["Preview", "预览"],
  "editing.redo": ["Redo with a focus", "按重点重做"],
  "editing.apply": ["Apply", "应用"],
  "editing.discard": ["Discard", "放弃"],
  "editing.writing": ["Writing the checkpoint: {done}/{total}", "正在生成检查点：{done}/{total}"],
  "editing.ready": [
    "Nothing has changed yet. If applied: about {before} → {after} tokens.",
    "目前没有任何改动。应用后约从 {before} tokens 变为 {after}。",
  ],
  "editing.movedOn": [
    "The session has moved on since this preview. Newer messages are kept. If applied: about {before} → {after} tokens.",
    "生成预览后会话又有了新内容。应用时会保留这些新消息，约从 {before} tokens 变为 {after}。",
  ],
  "editing.stale": [
    "The session has moved on, and this preview no longer applies. Discard it, and preview again.",
    "会话已有变化，这份预览不再适用。请放弃后重新预览。",
  ],
  "editing.nothing": ["Nothing to compact yet.", "暂时没有可压缩的内容。"],
  "editing.failed": ["It failed, and nothing changed: {cause}", "未能完成，没有任何改动：{cause}"],
  "fork.failed": ["DSH could not fork the session: {cause}", "DSH 未能创建分支：{cause}"],
  "fork.unknown": ["DSH does not find that compaction in the open session.", "DSH 在当前会话中找不到这次压缩。"],
};

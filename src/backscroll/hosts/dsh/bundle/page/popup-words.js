// The words of the ring and its popup: English, then Chinese.

/** @type {Record<string, [string, string]>} */
export const POPUP_WORDS = {
  compact: ["Compact", "压缩"],
  hint: ["You can also press and hold the ring", "也可以长按圆环"],
  focus: ["What to focus on (optional)", "关注重点（可选）"],
  preview: ["Preview", "预览"],
  redo: ["Redo with a focus", "按重点重做"],
  apply: ["Apply", "应用"],
  discard: ["Discard", "放弃"],
  cancel: ["Cancel", "取消"],
  retry: ["Retry", "重试"],
  once: ["Use the session's model this once", "仅本次使用会话的模型"],

  queued: ["Queued", "排队中"],
  working: ["Compacting", "正在压缩"],
  leaves0: ["Reading back", "正在回看"],
  leaves1: ["Taking notes", "正在记笔记"],
  leaves2: ["Rolling up the past", "正在卷起旧页"],
  merging0: ["Joining the notes", "正在汇总笔记"],
  merging1: ["Putting it in order", "正在理清先后"],
  merging2: ["Tying the ribbon", "正在收尾"],

  sees: [
    "The model sees ~{tokens} tokens, by Backscroll's estimate.",
    "据 Backscroll 估算，模型可见约 {tokens} tokens。",
  ],
  result: ["Compacted: about {before} → {after} tokens (estimated).", "已压缩：约 {before} → {after} tokens（估算）。"],
  summarised: ["Last step: older history was compacted.", "上一步：压缩了较早的历史。"],
  cleared: ["Last step: old tool output was cleared.", "上一步：清理了旧的工具输出。"],
  nothing: ["Nothing to compact yet.", "暂时没有可压缩的内容。"],
  cancelled: ["Cancelled. Nothing changed.", "已取消，没有任何改动。"],
  hasDigest: ["A digest stands in until the next good compaction.", "目前以摘录代替总结，下次压缩成功后会替换。"],
  ringEstimate: ["~{percent}% est.", "约 {percent}%（估算）"],
  estimate: ["~{percent}% used (~{used} / {window})", "已用约 {percent}%（~{used} / {window}）"],
  implausible: [
    "The provider's usage figure is implausible, so this is Backscroll's estimate.",
    "服务商报告的用量不可信，这里显示的是 Backscroll 的估算。",
  ],

  failed: ["Compaction failed", "压缩失败"],
  failedBecause: ["{job} failed: {cause}", "{job}失败：{cause}"],
  modelFailed: ["{job} with {model} failed: {cause}", "用 {model} {job}失败：{cause}"],
  "job.compact": ["Compaction", "压缩"],
  "job.preview": ["The preview", "预览"],
  "job.redo": ["The redo", "重做"],
  noModel: ["No summary model is set.", "尚未设置总结模型。"],

  "preview.ready": [
    "Nothing has changed yet. If applied: about {before} → {after} tokens.",
    "目前没有任何改动。应用后约从 {before} tokens 变为 {after}。",
  ],
  "preview.movedOn": [
    "The session has moved on since this preview. Newer messages are kept. If applied: about {before} → {after} tokens.",
    "生成预览后会话又有了新内容。应用时会保留这些新消息，约从 {before} tokens 变为 {after}。",
  ],
  "preview.stale": [
    "The session has moved on, and this preview no longer applies. Discard it, and preview again.",
    "会话已有变化，这份预览不再适用。请放弃后重新预览。",
  ],
};

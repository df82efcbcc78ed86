// All that the page says, in English and in Chinese.

const WORDS = {
  sessions: ["Sessions", "会话"],
  noSessions: [
    "No sessions yet. `backscroll import FILE` adds one.",
    "还没有会话。可用 `backscroll import FILE` 导入。",
  ],
  size: ["Events: {0} · ~{1} tokens", "{0} 个事件 · 约 {1} token"],
  sees: ["The model sees ~{0}", "模型可见约 {0}"],
  seesWithTools: ["The model sees ~{0}, with its tools", "模型可见约 {0}（含工具定义）"],
  tokens: ["~{0} tokens", "约 {0} token"],
  search: ["Search, or go to #123  ( / )", "搜索，或跳转到 #123  ( / )"],
  goTo: ["Go to event #{0}:", "跳转到事件 #{0}："],
  nearest: ["There is no event #{0}. This is the nearest:", "没有事件 #{0}。最接近的是："],
  searchAll: ["Search in these sessions  ( / )", "在这些会话中搜索  ( / )"],
  filter: ["Filter by title, project or id", "按标题、项目或 ID 筛选"],
  project: ["Project", "项目"],
  subagent: ["subagent", "子代理"],
  allProjects: ["All projects", "全部项目"],
  tokensOf: ["~{0} of {1} tokens", "约 {0} / {1} token"],
  toolTokens: ["The tools' definitions take ~{0} tokens of the view.", "工具定义占视图中约 {0} token。"],
  chart: ["Chart", "图表"],
  refresh: ["Refresh", "刷新"],
  unreachable: ["The server did not answer. Is it still running?", "服务器没有响应。它还在运行吗？"],
  dag: ["Summaries. Arrow keys move between them.", "摘要。用方向键在其间移动。"],
  uncompacted: ["Nothing is compacted: the model sees the whole session.", "尚未压缩：模型能看到整个会话。"],
  timeline: [
    "Timeline. Click to read, drag to zoom. Keys: + and − zoom, arrows pan, Enter reads.",
    "时间线。点击阅读，拖动放大。按键：+ 和 − 缩放，方向键平移，回车阅读。",
  ],
  zoomIn: ["Zoom in", "放大"],
  zoomOut: ["Zoom out", "缩小"],
  earlier: ["Earlier", "更早"],
  later: ["Later", "更晚"],
  whole: ["All", "全部"],
  zoomHere: ["Zoom to this", "放大到此处"],
  live: ["In view", "可见"],
  pinned: ["In view, always", "始终可见"],
  covered: ["Folded", "已折叠"],
  cleared: ["Cleared", "已清理"],
  cut: ["In view, shortened", "可见（已缩短）"],
  clearing: ["Old tool output cleared", "已清理旧的工具输出"],
  clearingSaved: ["events: {0}, tokens saved: ~{1}", "{0} 个事件，节省约 {1} token"],
  clearedTotal: ["Clearing saved ~{0}", "清理共节省约 {0}"],
  asSeen: ["As the model sees it", "模型看到的内容"],
  retracted: ["Retracted", "已撤回"],
  replaced: ["Replaced by the host", "已被宿主替换"],
  leaf: ["Summary", "摘要"],
  branch: ["Merged summary", "合并摘要"],
  digest: ["Digest (no model)", "节选（未用模型）"],
  external: ["Host checkpoint", "宿主检查点"],
  checkpoint: ["Checkpoint", "检查点"],
  userMessage: ["User message", "用户消息"],
  match: ["Match", "匹配"],
  user: ["User", "用户"],
  assistant: ["Assistant", "助手"],
  tool: ["Tool", "工具"],
  system: ["System", "系统"],
  host: ["Host", "宿主"],
  view: ["Model's view", "模型视图"],
  events: ["Events", "事件"],
  compactions: ["Compactions", "压缩记录"],
  pins: ["Pins", "固定内容"],
  pin: ["Pin", "固定"],
  unpin: ["Unpin", "取消固定"],
  note: ["Note", "备注"],
  pinsDue: ["In view from the next request", "从下一次请求起可见"],
  pinNumber: ["Pin {0}", "固定项 {0}"],
  matches: ["Matches", "搜索结果"],
  none: ["None.", "无。"],
  noText: ["No text.", "没有文本。"],
  emptyDigest: [
    "Nothing to quote: a digest leaves out tool calls and their results.",
    "没有可摘录的内容：节选不包含工具调用及其结果。",
  ],
  noMatches: ["Nothing matches.", "没有匹配的内容。"],
  absent: ["“{0}” was not found.", "未找到“{0}”。"],
  "holds.whole": ["Whole query", "完全匹配"],
  "holds.words": ["Words only", "仅词语匹配"],
  "holds.related": ["Related", "含义相关"],
  "holds.neighbour": ["Neighbour of a match", "匹配项的相邻事件"],
  matchOf: ["{0} of {1}", "第 {0} 处，共 {1} 处"],
  previousMatch: ["Previous match (Shift+N)", "上一处匹配 (Shift+N)"],
  nextMatch: ["Next match (N)", "下一处匹配 (N)"],
  bestOnly: [
    "These are the best {0}. Add words to narrow the search.",
    "仅显示最相关的 {0} 条。增加关键词可缩小范围。",
  ],
  scanStopped: ["The search inside words stopped at #{0}.", "词内搜索在 #{0} 处停止。"],
  choose: ["Choose a summary or an event to read it.", "选择一个摘要或事件来阅读。"],
  back: ["Back", "返回"],
  previous: ["Previous", "上一页"],
  next: ["Next", "下一页"],
  previousEvent: ["Previous event", "上一个事件"],
  nextEvent: ["Next event", "下一个事件"],
  rows: ["{0}–{1} of {2}", "第 {0}–{1} 项，共 {2} 项"],
  characters: ["Characters {0}–{1} of {2}", "第 {0}–{1} 个字符，共 {2} 个"],
  under: ["Folded under", "折叠于"],
  sources: ["Made from", "来源"],
  original: ["The host shortened this event. Here is its original, #{0}.", "宿主缩短了此事件。以下是其原文 #{0}。"],
  current: [
    "The model reads this now, in place of the folded events.",
    "模型现在读到的是这段文字，而不是被折叠的事件。",
  ],
  superseded: ["A later checkpoint has replaced this one.", "此检查点已被之后的检查点取代。"],
  undone: [
    "This compaction was undone, and the model no longer reads its checkpoint.",
    "这次压缩已撤销，模型不再读到它的检查点。",
  ],
  compaction: ["Compaction {0}", "第 {0} 次压缩"],
  fork: ["Fork from before this compaction", "从这次压缩之前创建分支"],
  readCheckpoint: ["Read its checkpoint", "阅读其检查点"],
  estimated: ["Tokens in view (estimated)", "可见 token（估算）"],
  folded: ["Events folded", "折叠的事件"],
  calls: ["Model calls", "模型调用"],
  reused: ["{0} (+{1} reused)", "{0}（另复用 {1}）"],
  usage: ["Reported usage", "报告的用量"],
  inOut: ["{0} in, {1} out", "输入 {0}，输出 {1}"],
  time: ["Time", "耗时"],
  seconds: ["{0} s", "{0} 秒"],
  model: ["Model", "模型"],
  hostCost: ["The host compacted this itself, so its cost is not known.", "这次压缩由宿主完成，开销未知。"],
  leftMessages: ["User messages that left the view", "离开视图的用户消息"],
  leftFiles: ["Files", "文件"],
  leftNames: ["Most used names", "最常用的名称"],
  kept: ["still in the checkpoint", "仍在检查点中"],
  keptKey: [
    "✓ marks what the checkpoint still shows. All of it can be recalled.",
    "✓ 表示检查点中仍有。全部内容都可召回。",
  ],
  unread: ["Files and names leave out the oldest {0} events.", "文件和名称未统计最早的 {0} 个事件。"],
};

/** @typedef {keyof typeof WORDS} Word */

/** @param {Word} word @param {(string | number)[]} values */
export function say(word, ...values) {
  const text = WORDS[word][document.documentElement.lang === "zh" ? 1 : 0];
  return text.replace(/\{(\d)\}/g, (_, at) => values[at].toLocaleString(document.documentElement.lang));
}

/** @param {number} seconds since the epoch */
export function moment(seconds) {
  const { lang } = document.documentElement;
  return new Date(seconds * 1000).toLocaleString(lang, { dateStyle: "medium", timeStyle: "short" });
}

/** For a row of a list, which has little room. @param {number} seconds since the epoch */
export function briefMoment(seconds) {
  const { lang } = document.documentElement;
  const day = new Date(seconds * 1000).toLocaleDateString(lang, { month: "short", day: "numeric" });
  return `${day} ${new Date(seconds * 1000).toLocaleTimeString(lang, { timeStyle: "short", hourCycle: "h23" })}`;
}

/** @param {{started: number, updated: number}} session */
export function period({ started, updated }) {
  const [first, last] = [started, Math.max(started, updated)].map((seconds) => new Date(seconds * 1000));
  if (first.toDateString() === last.toDateString()) return moment(started);
  return new Intl.DateTimeFormat(document.documentElement.lang, { dateStyle: "medium" }).formatRange(first, last);
}

/** @param {{first: number, last: number}} stretch */
export function seqs({ first, last }) {
  return first === last ? `#${first}` : `#${first}–${last}`;
}

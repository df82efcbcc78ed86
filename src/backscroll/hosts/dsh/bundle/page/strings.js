// The page's words, most of them the settings page's: English, then Chinese.

import { POPUP_WORDS } from "./popup-words.js";

/** @type {Record<string, [string, string]>} */
const WORDS = {
  ...POPUP_WORDS,
  lang: ["en", "zh"],
  tab: ["Backscroll", "回溯"],
  off: ["Backscroll is not in charge: {reason}", "Backscroll 未接管：{reason}"],
  settingUp: ["Setting up Backscroll. This takes a minute or two, once.", "正在准备 Backscroll，仅首次需要一两分钟。"],
  chooseModel: ["Choose a model to write the summaries.", "请选择用于总结的模型。"],
  ownModel: ["Use the session's own model", "使用会话自己的模型"],
  "ownModel.help": ["Backscroll then does all compaction.", "此后由 Backscroll 负责全部压缩。"],
  otherModel: ["Or another model…", "或选择其他模型…"],
  "fork.failed": ["DSH could not fork the session: {cause}", "DSH 未能创建分支：{cause}"],
  "fork.unknown": ["DSH does not find that compaction in the open session.", "DSH 在当前会话中找不到这次压缩。"],

  enabled: ["Enable", "启用"],
  "enabled.help": ["Off, the stock engine compacts. Recall keeps working.", "关闭后由内置引擎压缩，仍可回溯原文。"],
  mode: ["Mode", "模式"],
  "mode.help": [
    "Direct does all compaction. Rescue steps in when the stock engine fails.",
    "直接：负责全部压缩。救援：内置引擎失败时才接手。",
  ],
  "mode.direct": ["Direct", "直接"],
  "mode.rescue": ["Rescue", "救援"],
  automatic: ["Automatic", "自动压缩"],
  "automatic.help": [
    "Off, Backscroll compacts only when you ask; the stock engine still runs.",
    "关闭后 Backscroll 只在你要求时压缩，内置引擎照常运行。",
  ],
  clearing: ["Clear old tool output", "清理旧的工具输出"],
  "clearing.help": [
    "One line takes its place, with no model call. The agent can always recall the full text.",
    "以一行说明代替，不调用模型。智能体随时可以取回全文。",
  ],
  "clearing.pressure": ["When the context fills up", "上下文快满时"],
  "clearing.early": ["Early, to save money", "尽早清理，节省费用"],
  "clearing.off": ["Never", "从不"],
  mask: ["Mask keys that leave a session", "隐去离开会话的密钥"],
  "mask.help": [
    "Keeps keys and tokens of a known shape from the summary model, titles and other sessions.",
    "不让格式已知的密钥和令牌进入总结模型、标题和其他会话。",
  ],
  redact: ["Redact credentials", "隐去凭据"],
  "redact.help": [
    "Also keeps them out of the session's own checkpoint and search. Needs the redact extra.",
    "也不让凭据进入本会话的检查点和搜索。需要安装 redact 扩展。",
  ],
  semantic: ["Search by meaning", "按语义搜索"],
  "semantic.help": [
    "Finds text that shares no word with the query. Downloads a model once, and runs it on this computer.",
    "即使与查询没有相同的词也能找到。模型只下载一次，并在本机运行。",
  ],
  semantic_model: ["Model for search", "搜索模型"],
  "semantic_model.help": ["Its name on Hugging Face, or its folder.", "它在 Hugging Face 上的名称，或它所在的文件夹。"],
  summary_model: ["Summary model", "总结模型"],
  "summary_model.help": [
    "With none, direct uses the session's model, and rescue spends no quota.",
    "不选时，直接模式使用会话的模型，救援模式不消耗额度。",
  ],
  reasoning_effort: ["Reasoning level", "推理强度"],
  "reasoning_effort.help": ["Automatic turns thinking off where it can.", "“自动”会尽量关闭思考。"],
  savings: ["Saving money", "节省费用"],
  working_tokens: ["Working size", "工作区大小"],
  "working_tokens.help": [
    "Keeps the history near this many tokens, such as 64K, however large the window is.",
    "无论窗口多大，都把历史保持在这么多 tokens 左右，例如 64K。",
  ],
  cache_seconds: ["Cache lifetime", "缓存有效期"],
  "cache_seconds.help": [
    "In seconds. After a longer pause the provider's cache is gone, so old tool output is cleared sooner.",
    "单位：秒。停顿更久后服务商的缓存已失效，因此会提前清理旧的工具输出。",
  ],
  cached_price: ["Price of a cached token", "缓存 token 的价格"],
  "cached_price.help": [
    "As a share of a fresh one's. If it is not set, the model's list price is used, or else 0.1.",
    "相对于未缓存 token 的比例。不设置时采用该模型的标价，未知则为 0.1。",
  ],
  budgets: ["Budgets", "预算"],
  threshold_ratio: ["Compact at", "压缩阈值"],
  "threshold_ratio.help": ["A share of the window, less the output reserve.", "占窗口（扣除输出预留）的比例。"],
  retain_ratio: ["Share to keep", "保留比例"],
  "retain_ratio.help": ["The newest history, which stays word for word.", "原样保留的最新历史。"],
  retain_tokens: ["Tokens to keep", "保留 tokens"],
  "retain_tokens.help": ["If set, used in place of the share.", "设置后代替保留比例。"],
  prepare_ratio: ["Prepare from", "预备阈值"],
  "prepare_ratio.help": [
    "From this share on, summaries are written ahead while idle.",
    "达到此比例后，在空闲时预先总结。",
  ],
  leaf_tokens: ["Input per call", "每次调用的输入"],
  "leaf_tokens.help": ["In tokens, or “auto” to fill the summary model.", "以 tokens 计；填 auto 则用满总结模型。"],
  summary_tokens: ["Output cap", "输出上限"],
  "summary_tokens.help": ["In tokens, for one summary.", "每份总结的 tokens 上限。"],
  summary_window: ["Summariser's window", "总结窗口"],
  "summary_window.help": ["In tokens, for a model that DSH does not list.", "以 tokens 计，用于 DSH 未列出的模型。"],
  last_resort: ["Digest as a last resort", "以摘录兜底"],
  "last_resort.help": ["Keeps the session going when no model can summarise.", "没有模型能总结时，让会话仍可继续。"],
  limits: ["Timeouts and retries", "超时与重试"],
  concurrency: ["Calls at once", "并发调用数"],
  "concurrency.help": ["Summary calls in flight.", "同时进行的总结调用。"],
  request_timeout: ["Call timeout", "调用超时"],
  "request_timeout.help": ["In seconds.", "单位：秒。"],
  job_timeout: ["Compaction timeout", "压缩超时"],
  "job_timeout.help": ["In seconds. Finished parts are kept for the next try.", "单位：秒。已完成的部分留待下次使用。"],
  transport_retries: ["Network retries", "网络重试"],
  "transport_retries.help": ["After a server error or a rate limit.", "用于服务端错误或限流。"],
  truncation_retries: ["Truncation retries", "截断重试"],
  "truncation_retries.help": ["Each with a larger output cap.", "每次都会提高输出上限。"],
  exceptions: ["Models, presets and guidance", "模型、预设与指引"],
  model_policies: ["Per-model policies", "按模型设置"],
  "model_policies.help": ["Other values for sessions on one exact model.", "对使用某个模型的会话另行设置。"],
  provider: ["Provider", "服务商"],
  model: ["Model", "模型"],
  context_window: ["Context window", "上下文窗口"],
  max_output_tokens: ["Output reserve", "输出预留"],
  unlisted: [
    "DSH does not list this model. Check its name, or give its context window.",
    "DSH 的模型列表里没有这个模型。请检查名称，或填写它的上下文窗口。",
  ],
  "preset.standard": ["Standard mode", "标准模式"],
  "preset.ptc": ["PTC mode", "PTC 模式"],
  "preset.minimal": ["Minimal mode", "极简模式"],
  "preset.cordis": ["Creator mode", "创造模式"],
  on: ["On", "开启"],
  inherited: ["As above", "同上"],
  addPolicy: ["Add a policy", "添加"],
  remove: ["Remove", "移除"],
  keep_tools: ["Tools to keep", "保留的工具"],
  "keep_tools.help": [
    "Names, between commas. The latest result of each stays word for word.",
    "以逗号分隔的工具名。每个工具的最新结果会原样保留。",
  ],
  excluded_presets: ["Presets opted out", "排除的预设"],
  "excluded_presets.help": ["Their sessions keep stock compaction.", "这些预设的会话仍使用内置压缩。"],
  guidance: ["Guidance", "总结指引"],
  "guidance.help": ["Added to the summariser's fixed instructions.", "附加在总结模型的固定指令之后。"],
  carryOver: ["Carry over", "沿用这些设置"],
  "carryOver.found": [
    "Your earlier compaction settings can be filled in below. They apply once you save.",
    "可以把你原有的压缩设置填入下方，保存后生效。",
  ],
  restore: ["Restore default", "恢复默认"],
  none: ["None", "无"],
  auto: ["Automatic", "自动"],
  unset: ["Off", "关闭"],
  save: ["Save", "保存"],
  saved: ["Saved, and in force now.", "已保存，立即生效。"],
  unsaved: ["Not saved yet.", "尚未保存。"],
  leaving: [
    "Your changes to Backscroll's settings are not saved. Discard them?",
    "Backscroll 的设置尚未保存。要放弃这些更改吗？",
  ],
  notSaved: ["Not saved. {reason}", "未保存。{reason}"],
  labelled: ["{label}: {text}", "{label}：{text}"],

  "problem.greater_than": ["Must be above {limit}.", "必须大于 {limit}。"],
  "problem.greater_than_equal": ["Must be at least {limit}.", "不能小于 {limit}。"],
  "problem.less_than": ["Must be below {limit}.", "必须小于 {limit}。"],
  "problem.less_than_equal": ["Must be at most {limit}.", "不能大于 {limit}。"],
  "problem.other": ["This value cannot be used.", "不能使用这个值。"],
  "problem.missing": ["Must be filled in.", "必须填写。"],
  "problem.extra_forbidden": [
    "There is no such setting. Remove it from cordis.patch.yml.",
    "没有这项设置，请从 cordis.patch.yml 中删除。",
  ],
  "problem.string_too_long": ["Must be at most {limit} characters.", "不能超过 {limit} 个字符。"],
  "problem.old_key": ["In cordis.patch.yml, use {ours} instead.", "请在 cordis.patch.yml 中改用 {ours}。"],
  "problem.no_provider": ["Choose a model from the list.", "请从列表中选择模型。"],
  "problem.repeated_policy": ["This model already has a policy.", "这个模型已有一项设置。"],
  "problem.small_window": [
    "Must be at least {limit} tokens. For thousands, write K, as in 128K.",
    "不能小于 {limit} tokens。以千计请加 K，如 128K。",
  ],
  "problem.not_above_retain": ["Must be above “Share to keep”, which is {limit}.", "必须大于“保留比例”（{limit}）。"],
  "problem.not_below_threshold": ["Must be below “Compact at”, which is {limit}.", "必须小于“压缩阈值”（{limit}）。"],
  "problem.no_semantic_extra": [
    "The semantic extra is not installed. Run this, and save again: {command}",
    "尚未安装 semantic 扩展。请运行以下命令，然后再次保存：{command}",
  ],
  "problem.no_redact_extra": [
    "The redact extra is not installed. Run “pip install detect-secrets” with Backscroll's Python.",
    "尚未安装 redact 扩展。请用 Backscroll 所用的 Python 运行“pip install detect-secrets”。",
  ],
  "problem.changed_elsewhere": [
    "This was changed elsewhere meanwhile, to: {theirs}. Save again to keep what is shown here.",
    "这一项刚在别处被改为：{theirs}。再次保存将采用此处显示的值。",
  ],
  "problem.over_the_model": ["The model's window has room for at most {limit}.", "该模型的窗口最多只容许 {limit}。"],
  "problem.finite_number": ["Must be a number.", "必须是数字。"],
  "problem.float_parsing": ["Must be a number.", "必须是数字。"],
  "problem.int_parsing": ["Must be a whole number.", "必须是整数。"],
  "problem.int_from_float": ["Must be a whole number.", "必须是整数。"],
};

const inLanguage = (/** @type {0 | 1} */ column) =>
  Object.fromEntries(Object.entries(WORDS).map(([key, words]) => [key, words[column]]));

const SETTING_KEYS = new RegExp(
  `\\b(${Object.keys(WORDS)
    .filter((key) => /^\w+_\w+$/.test(key))
    .join("|")})\\b`,
  "g",
);

export const STRINGS = { en: inLanguage(0), zh: inLanguage(1) };

/**
 * Call each setting in a message by the label that the settings page gives it.
 * @param {string} text
 * @param {string} language
 */
export function withLabels(text, language) {
  return text.replace(SETTING_KEYS, (key) => `“${STRINGS[language === "zh" ? "zh" : "en"][key]}”`);
}

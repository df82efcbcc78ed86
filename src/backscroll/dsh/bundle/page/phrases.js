// What the sidecar and the host half have to say. It comes in English with a code, by which the Chinese is found.

/**
 * @typedef {object} Phrase
 * @property {string} message the English
 * @property {string} [code]
 * @property {Record<string, any>} [values] what fills the Chinese; a value may be a phrase itself
 */

/**
 * `{message}` stands only where the English quotes a provider, the host or the system.
 * @type {Record<string, string>}
 */
export const CHINESE = {
  // Why Backscroll is not in charge.
  "off.disabled": "它已被停用",
  "off.opted_out": "预设 {preset} 已被排除",
  "off.other_compactor": "已加载其他压缩插件，请在 DSH 的插件页面移除 {plugins}",
  "off.other_recall": "另一个插件提供了 lcm_recall，请在 DSH 的插件页面移除该插件",
  "off.no_engine": "此会话没有受支持版本的内置压缩引擎",
  "off.log_format": "此 DSH 没有用格式 4 的日志保存会话",
  "off.not_open": "会话尚未打开",
  "off.unloaded": "插件已卸载",
  "off.cannot_start": "无法用 {python} 启动后台进程：{detail}",
  "off.setting_up": "正在准备它的 Python 环境，需要一两分钟",
  "off.no_python":
    "需要 uv，或 Python 3.11 及以上版本（Debian 和 Ubuntu 还需要 python3-venv），请安装其中之一后重启 DSH",
  "off.setup_failed": "无法准备它的 Python 环境：{detail}",
  "off.old_bundle": "插件包来自另一个版本的 Backscroll，请重新运行 `backscroll dsh install`",
  "off.wrong_setting": "有一项设置不正确（{detail}）",

  // Errors that have no code of their own.
  "error.invalid": "输入或设置无法使用（{message}）",
  "error.not_found": "找不到所需的会话或记录（{message}）",
  "error.store": "无法读写数据库（{message}）",
  "error.too_small": "系统提示词、工具等无法压缩的内容已超出窗口，请换用窗口更大的模型",
  "error.unreachable": "无法连接 DSH。",
  "error.unexpected": "发生意外错误（{message}）",
};

/**
 * A code with no Chinese is told in English.
 * @param {Phrase} phrase
 * @param {string} language
 * @returns {string}
 */
export function worded({ code, message, values }, language) {
  const template = language === "zh" && code && CHINESE[code];
  if (!template) return message;
  return template.replace(/\{(\w+)\}/g, (_, name) => {
    const value = name === "message" ? message : (values?.[name] ?? "");
    return typeof value === "object" ? worded(value, language) : value.toLocaleString("en");
  });
}

/**
 * The answer that leaves the stock engine in charge.
 * @param {string | undefined} code a key of `CHINESE`
 * @param {string} message what follows "because"
 * @param {Phrase["values"]} [values]
 */
export function off(code, message, values) {
  return { off: message, reason: { code, message, values } };
}

/**
 * @param {{ off?: string, reason?: Phrase }} answer
 * @returns {Phrase}
 */
export function reasonOf(answer) {
  return answer.reason ?? { message: answer.off ?? "" };
}

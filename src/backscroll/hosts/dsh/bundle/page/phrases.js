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
  "off.setup_failed": "无法准备它的 Python 环境：{detail}。稍后会自动重试（约 {seconds} 秒后）",
  "off.old_bundle": "插件包来自另一个版本的 Backscroll，请重新运行 `backscroll dsh install`",
  "off.wrong_setting": "有一项设置不正确（{detail}）",

  // Why a compaction failed.
  "failure.overflow": "内容超出了总结模型的窗口（{message}）",
  "failure.rate_limit": "请求被服务商限流（{message}）",
  "failure.transport": "连不上服务商，或服务商出错（{message}）",
  "failure.timeout": "已超时，可在设置中调高调用超时或压缩超时",
  "failure.auth": "服务商不接受当前的密钥（{message}）",
  "failure.quota": "余额或额度不足（{message}）",
  "failure.rejected": "服务商拒绝了请求（{message}）",
  "failure.truncated": "总结达到输出上限，被截断了",
  "failure.empty": "总结模型的回复是空的",
  "failure.degenerate": "总结模型的回复不是可用的总结",
  "failure.oversized": "总结太长，放不进检查点",
  "failure.stale": "总结期间会话或模型路由发生了变化",
  "failure.no_model": "尚未设置总结模型，请点击上下文圆环选择，或前往“设置 › Backscroll”",
  "failure.unlisted": "DSH 的模型列表里没有 {model}，请检查总结模型，或填写“总结窗口”",
  "failure.unusable": "DSH 无法使用模型 {model}（{detail}）",
  "failure.route": "另一个插件给出的模型路由无法使用（{message}）",
  "failure.commit": "DSH 拒绝了检查点（{message}）",
  "failure.stock": "内置引擎压缩失败（{message}）",
  "failure.interrupted": "压缩还没完成，Backscroll 的后台进程就退出了",
  "error.forgotten": "此会话已从 Backscroll 中删除",
  "error.no_event": "此会话没有序号为 {seq} 的记录",
  "error.no_request": "此会话还没有调用过模型",
  "error.no_window": "DSH 的模型列表里没有 {model}，窗口大小未知。请把它加入服务商的列表，或在“按模型设置”中填写窗口",
  "error.output_cap": "DSH 向 {model} 要求 {cap} tokens 的输出，而窗口只有 {window}。请为该模型设置 maxTokens",

  // /compact
  "compact.description": "压缩较早的历史，全部原文仍可通过 lcm_recall 找回",
  "compact.hint": "要着重保留的内容（可选）",
  "reply.compacted": "已压缩 {report}",
  "reply.nothing": "暂时没有可压缩的内容。",
  "reply.cancelled": "压缩已取消，没有任何改动。",
  "reply.failed": "压缩失败：{cause}\n没有任何改动。",
  "reply.model_failed": "用 {model} 压缩失败：{cause}\n没有任何改动。",
  "reply.queued_turn": "压缩已排队，将在下一轮进行。",
  "reply.queued_step": "压缩已排队，将在下一步或本轮结束时进行。",
  "reply.focus_unused": "已有压缩在进行，因此没有用上你指定的重点。",
  "reply.goes_on": "页面已关闭或刷新，压缩仍在继续。",
  "reply.interrupted": "压缩还没完成，DSH 就停止了。没有任何改动。",
  "reply.unfinished": "压缩没有完成：{reason}",
  "report.summary": "{events} 条记录，约 {before} → {after} tokens（估算），调用总结 {calls} 次，用时 {seconds} 秒。",
  "report.cleared": "清理了 {events} 条记录中旧的工具输出，约 {before} → {after} tokens（估算），未调用模型。",
  "report.digest": "{events} 条记录，约 {before} → {after} tokens（估算），以摘录代替总结，用时 {seconds} 秒。",
  "stock.compacted": "已由内置引擎压缩。Backscroll 未接管：{reason}",
  "stock.nothing": "没有可压缩的内容。Backscroll 未接管：{reason}",
  "stock.failed": "内置引擎压缩失败（{detail}）。Backscroll 未接管：{reason}",

  // /backscroll
  "status.description": "查看压缩状态和固定内容，或固定一条备注，让它留在上下文中",
  "status.hint": "pin 文本、pin #序号 或 unpin 编号（可选）",
  "status.off": "此会话由内置引擎压缩：{reason}",
  "status.mode": "Backscroll：{mode}模式。",
  "status.manual_mode": "Backscroll：{mode}模式，自动压缩已关闭。",
  "mode.direct": "直接",
  "mode.rescue": "救援",
  "status.model": "总结模型：{model}。",
  "status.no_model": "总结模型：无。",
  "status.context": "上下文：约 {used} / {window} tokens（估算）。",
  "status.implausible": "服务商报告的用量不可信，因此使用估算值。",
  "status.unlisted": "宿主的模型列表里没有 {model}，因此由会话自己的模型来总结。",
  "status.problem": "问题：{cause}。",
  "status.queued": "有一次压缩正在排队。",
  "status.working": "正在压缩：{count}。",
  "status.last": "上次压缩：{report}",
  "status.last_step": "上一步：{report}",
  "status.clearings": "已清理旧的工具输出 {count} 次，约节省 {saved} tokens。",
  "status.usage": "已调用总结模型 {calls} 次，输入 {input} tokens，输出 {output} tokens。",
  "status.digest": "部分总结暂由摘录代替，下次压缩成功后会替换。",
  "status.error": "上次错误（{age} 秒前）：{cause}",
  "status.model_error": "上次错误（{age} 秒前，模型 {model}）：{cause}",
  "status.no_error": "上次错误：无。",
  "status.backoff": "重试等待：还剩 {seconds} 秒。",
  "status.no_backoff": "重试等待：无。",
  "status.rescue_paused": "救援失败，在执行 /compact 或更改设置之前不再尝试。",
  "status.note_pin": "固定 {id}（备注）：{text}",
  "status.event_pin": "固定 {id}（#{seq}）：{text}",
  "status.large_pin": "{pin}［当前窗口放不下］",
  "status.long": "此会话很长：共 {events} 条记录，日志 {mib} MiB。",
  "status.moved": "对话已转到 {next}。",
  "status.rotation_failed": "会话轮换失败（{detail}），将在{wait}重试。",
  "wait.settings": "设置更改后",
  "wait.minutes": " {minutes} 分钟后",
  "wait.turn": "下一轮",
  "pin.usage":
    "用法：/backscroll pin 文本、/backscroll pin #序号 或 /backscroll unpin 编号。/backscroll 会列出固定内容。",
  "pin.added": "已固定。它会留在上下文中，直到执行 /backscroll unpin {id}",
  "pin.removed": "已取消固定 {id}。",
  "pin.off": "无法使用固定功能：{reason}",
  "pin.refused": "没有任何改动：{cause}。",
  "pin.unknown": "没有编号为 {id} 的固定内容",
  "pin.not_history": "记录 {seq} 是系统提示词、检查点或已撤回的内容，不能固定",
  "pin.no_text": "记录 {seq} 没有文本，不能固定",
  "pin.too_large": "它约需 {needed} tokens，而此窗口最多固定 {room}，已用 {taken}。请取消其他固定，或改用较短的备注",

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
  return { off: { code, message, values } };
}

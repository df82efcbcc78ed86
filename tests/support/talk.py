"""Seeded conversations, and what must hold of any session."""

import json
import random

from backscroll.formats import format_named
from backscroll.formats.wire.openai_chat import OpenAIChat
from backscroll.history.events import Event
from backscroll.history.tokens import estimate_content
from backscroll.record.catalogue import find_session
from backscroll.record.health import coverage_faults
from backscroll.store import connect_to

WORDS = """the build cache order table query index worker queue retry socket header payload schema column branch
merge parser token window buffer thread signal client server report metric budget ledger bucket stream filter
cursor layout module export review deploy vendor tenant invoice refund station harbor meadow copper"""
HAN = "数据库迁移失败订单表备份脚本配置环境服务接口请求响应缓存队列任务日志测试部署版本用户权限查询结果文件目录网络"


def prose(seed, words):
    return " ".join(random.Random(seed).choices(WORDS.split(), k=words)) + "."


def chinese(seed, characters):
    return "".join(random.Random(seed).choices(HAN, k=characters)) + "。"


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def tool_step(id, name, arguments, result):
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": id, "content": result},
    ]


def turns(count, words=100, start=0):
    return [
        message
        for turn in range(start, start + count)
        for message in (user(f"Step {turn}: {prose(turn, words)}"), assistant(prose(-turn - 1, words)))
    ]


def tokens_of(messages, format="openai-chat"):
    return sum(estimate_content(format_named(format).read(message)) for message in messages)


def checkpoint_of(view):
    (text,) = [m["content"] for m in view if str(m.get("content")).startswith("<backscroll-checkpoint>")]
    return text


def assert_covered(path, session):
    connection = connect_to(path)
    try:
        with connection.reading():
            assert list(coverage_faults(find_session(connection, session))) == []
    finally:
        connection.close()


def chat_events(messages):
    return [Event(seq, message, OpenAIChat().read(message), 0, b"") for seq, message in enumerate(messages)]

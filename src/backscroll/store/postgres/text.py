"""PostgreSQL's text holds neither NUL nor a lone surrogate, so those are escaped on the way in and out."""

import re
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader

_UNSTORABLE = re.compile("[\0\ud800-\udfff\uffff]")
_ESCAPED = re.compile("\uffff([0-9a-f]{4})")


class _TextDumper(Dumper):
    def dump(self, obj: str) -> bytes:
        return _UNSTORABLE.sub(lambda match: f"\uffff{ord(match[0]):04x}", obj).encode()


class _TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        text = str(data, "utf-8")
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text) if "\uffff" in text else text


def register(link: psycopg.Connection[Any]) -> None:
    link.adapters.register_dumper(str, _TextDumper)
    link.adapters.register_loader("text", _TextLoader)

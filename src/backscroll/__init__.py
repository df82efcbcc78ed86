"""Lossless context compaction for long agent sessions. These names are the public API; all else is internal.

A name's module is loaded when the name is first used, so that a short command does not pay for the whole library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from backscroll.errors import (
    BackscrollError,
    CompactionError,
    ContextTooSmall,
    Failure,
    InvalidInput,
    ModelError,
    NotFound,
    StoreError,
)

_NAMES_BY_MODULE = {
    "backscroll.api.blocking": "Database Session connect",
    "backscroll.api.database": "AsyncDatabase connect_async",
    "backscroll.api.session": "AsyncSession",
    "backscroll.compaction.draft": "Preview Report",
    "backscroll.models.anthropic": "AnthropicModel",
    "backscroll.models.openai_chat": "OpenAIChatModel",
    "backscroll.models.protocol": "Model ModelReply ModelRequest Usage",
    "backscroll.recall.attachments": "Attachment Recalled",
    "backscroll.recall.expand": "Page",
    "backscroll.recall.search": "Hit",
    "backscroll.record.catalogue": "SessionInfo",
    "backscroll.record.pins": "Pin",
}

if TYPE_CHECKING:
    from backscroll.api.blocking import Database, Session, connect
    from backscroll.api.database import AsyncDatabase, connect_async
    from backscroll.api.session import AsyncSession
    from backscroll.compaction.draft import Preview, Report
    from backscroll.models.anthropic import AnthropicModel
    from backscroll.models.openai_chat import OpenAIChatModel
    from backscroll.models.protocol import Model, ModelReply, ModelRequest, Usage
    from backscroll.recall.attachments import Attachment, Recalled
    from backscroll.recall.expand import Page
    from backscroll.recall.search import Hit
    from backscroll.record.catalogue import SessionInfo
    from backscroll.record.pins import Pin
else:  # a type checker that saw these functions would accept any misspelt name

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                return globals().setdefault(name, getattr(import_module(module), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "AnthropicModel",
    "AsyncDatabase",
    "AsyncSession",
    "Attachment",
    "BackscrollError",
    "CompactionError",
    "ContextTooSmall",
    "Database",
    "Failure",
    "Hit",
    "InvalidInput",
    "Model",
    "ModelError",
    "ModelReply",
    "ModelRequest",
    "NotFound",
    "OpenAIChatModel",
    "Page",
    "Pin",
    "Preview",
    "Recalled",
    "Report",
    "Session",
    "SessionInfo",
    "StoreError",
    "Usage",
    "connect",
    "connect_async",
]

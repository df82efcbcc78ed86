"""Lossless context compaction for long agent sessions. These names are the public API; all else is internal."""

from backscroll.api.blocking import Database, Session, connect
from backscroll.api.database import AsyncDatabase, connect_async
from backscroll.api.session import AsyncSession
from backscroll.compaction.draft import Preview, Report
from backscroll.compaction.usage import Usage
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
from backscroll.models.anthropic import AnthropicModel
from backscroll.models.openai_chat import OpenAIChatModel
from backscroll.models.protocol import Model, ModelReply, ModelRequest
from backscroll.recall.expand import Page
from backscroll.recall.search import Hit
from backscroll.record.catalogue import SessionInfo
from backscroll.record.pins import Pin

__all__ = [
    "AnthropicModel",
    "AsyncDatabase",
    "AsyncSession",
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
    "Report",
    "Session",
    "SessionInfo",
    "StoreError",
    "Usage",
    "connect",
    "connect_async",
]

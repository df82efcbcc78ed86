"""Lossless context compaction for long agent sessions. These names are the public API; all else is internal."""

from backscroll.blocking import Database, Session, connect
from backscroll.compaction.draft import Report
from backscroll.database import AsyncDatabase, connect_async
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
from backscroll.session import AsyncSession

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
    "Report",
    "Session",
    "StoreError",
    "connect",
    "connect_async",
]

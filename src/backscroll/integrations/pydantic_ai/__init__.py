"""Lossless compaction and `lcm_recall` for a Pydantic AI agent."""

from backscroll.integrations.pydantic_ai.capability import Backscroll

__all__ = ["Backscroll"]

"""Lossless compaction and `lcm_recall` for the OpenAI Agents SDK."""

from backscroll.integrations.openai_agents.calls import recall_tool
from backscroll.integrations.openai_agents.session import BackscrollSession

__all__ = ["BackscrollSession", "recall_tool"]

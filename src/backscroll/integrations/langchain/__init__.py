"""Backscroll for LangChain and LangGraph agents. Needs the `langchain` extra."""

from backscroll.integrations.langchain.middleware import BackscrollMiddleware

__all__ = ["BackscrollMiddleware"]

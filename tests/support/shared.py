"""The public transcripts, which live beside the checkout and not in it."""

import os
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
TRANSCRIPTS = DATA / "transcripts"

needs_data = pytest.mark.skipif(
    not DATA.is_dir() and not os.environ.get("CI"), reason="../shared/data is not beside this checkout"
)

TRANSCRIPT_NAMES = [
    # One of each kind comes first.
    "pi/two-compactions.jsonl",
    "claude-code/log-viewer.jsonl",
    "codex/one-compaction.jsonl",
    "openai-chat/swe-agent.json",
    "dsh/session-compacted/session.v4.jsonl.zstd",
    "claude-code/episodic-long.jsonl",
    "claude-code/sound-recorder.jsonl",
    "codex/code-review.jsonl",
    "openai-chat/openhands.json",
    "dsh/session-chinese/session.v4.jsonl.zstd",
    "dsh/session-failed-compaction/session.v4.jsonl.zstd",
    "dsh/session-plain-tools/session.v4.jsonl.zstd",
]

"""A view is weighed as it is written."""

import pytest

from tests.support.talk import assistant, tokens_of, tool_step, user

ROOM = 3500


@pytest.mark.parametrize("tags", range(430, 1400, 130))
@pytest.mark.parametrize("after", [[], [assistant("Seen."), user("Go on.")]])
def test_stray_result_fits_once_escaped(db, tags, after):
    session = db.session("s", context_window=4000)
    session.extend([user("Go."), tool_step("gone", "bash", {}, "<summary>" * tags)[1], *after])
    assert tokens_of(session.context()) <= ROOM


@pytest.mark.parametrize("lines", range(800, 2400, 300))
def test_logs_view_fits_once_written_as_chat(db, lines):
    session = db.session("s", format="claude-code", context_window=4000)
    result = {"type": "tool_result", "tool_use_id": "gone", "content": "a\n" * lines}
    session.extend({"type": "user", "message": message} for message in [user("Go."), user([result])])
    assert tokens_of(session.context()) <= ROOM

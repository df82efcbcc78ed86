"""Ollama's calls and results have no ids, and belong together all the same."""

from tests.support.talk import assistant, prose, user


def test_a_result_with_no_id_is_not_parted_from_its_call(db):
    session = db.session("s", context_window=4000)
    session.append(user("Check the disks."))
    for step in range(12):
        call = assistant(prose(step, 300)) | {"tool_calls": [{"function": {"name": "df", "arguments": {}}}]}
        session.extend([call, {"role": "tool", "tool_name": "df", "content": prose(step, 500)}])
        view = session.context()
        assert view[-1]["role"] == "tool" and "tool_calls" in view[-2]

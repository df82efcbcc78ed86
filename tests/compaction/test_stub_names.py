"""What a stub spends its few tokens on."""

import backscroll
from backscroll.history.fold import is_stub
from tests.support.talk import assistant, prose, tool_step, user


def stub_of(tmp_path, tool, arguments, result):
    with backscroll.connect(tmp_path / "stubs.db") as db:
        session = db.session("s", context_window=1_000_000, clearing="early")
        session.extend([user("Go on."), *tool_step("first", tool, arguments, result)])
        for step in range(5):
            session.extend(tool_step(f"call{step}", "read", {"path": "notes.txt"}, prose(step, 6000)))
        session.append(assistant("Done."))
        text = session.context()[2]["content"]
    assert is_stub(text.rpartition("\n")[2])
    return text


def test_a_large_result_keeps_more_names_but_its_stub_stays_small(tmp_path):
    source = "\n".join(f"def handle_case{number}(): pass" for number in range(1000))
    text = stub_of(tmp_path, "read", {"path": "cases.py"}, source)
    assert text.count("handle_case") > 30
    assert len(text) < 1100


def test_generated_names_are_left_out(tmp_path):
    output = f"cache_dir is /var/f7pppjd2_n0fftzg8vrlg040000gn/tmpk_ntrtq3 by sha256_sum\n{prose(0, 300)}"
    assert "names: cache_dir sha256_sum;" in stub_of(tmp_path, "bash", {"command": "env"}, output)


def test_an_edit_that_succeeded_does_not_repeat_its_path(tmp_path):
    output = f"The file /src/app.py has been updated. Here is a snippet:\n{prose(0, 300)}"
    assert "app.py" not in stub_of(tmp_path, "Edit", {"file_path": "/src/app.py", "new_string": "x"}, output)


def test_a_patch_that_is_left_out_names_its_files(tmp_path):
    patch = "".join(f"*** Update File: src/{name}\n+{prose(0, 900)}\n" for name in ("tax.py", "Makefile"))
    text = stub_of(tmp_path, "apply_patch", {"input": f"*** Begin Patch\n{patch}*** End Patch"}, "Done.")
    assert "files: src/tax.py src/Makefile" in text

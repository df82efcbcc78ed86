"""Taking the plugin out of OpenCode's settings, which may have comments."""

import json

import pytest

from backscroll.hosts.opencode import OpenCode


@pytest.mark.parametrize(
    "before, after",
    [
        ("[OURS]", "[]"),
        ('["a", OURS]', '["a" ]'),
        ('["a", OURS, "b"]', '["a",  "b"]'),
        ('[ // ours\n OURS, "a"]', '[ // ours\n  "a"]'),
        ('[ // first,\n OURS, "a"]', '[ // first,\n  "a"]'),
    ],
)
def test_other_plugins_comments_and_backups_stay(tmp_path, monkeypatch, before, after):
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    (host := OpenCode()).home.mkdir()
    for name in ("opencode.jsonc", "opencode.jsonc.bak"):
        (host.home / name).write_text(text := before.replace("OURS", json.dumps(str(host.folder))))
    host.unregister()
    assert [(host.home / name).read_text() for name in ("opencode.jsonc", "opencode.jsonc.bak")] == [after, text]

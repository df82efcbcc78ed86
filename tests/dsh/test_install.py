import json
import sys
import tarfile
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from backscroll.dsh.settings import PluginSettings


@pytest.fixture
def patch(tmp_path):
    return tmp_path / "dsh/profiles/web/cordis.patch.yml"


def saved(patch):
    return YAML().load(patch)[-1]["config"]


def test_install_makes_the_profile_and_says_who_pays(run, patch):
    assert "session's own model" in run("dsh", "install", "--profile", "web").out
    assert saved(patch) == {"python": sys.executable, "mode": "direct"}
    bundles = json.loads(patch.with_name("package.json").read_text())["dsh"]["profile"]["bundles"]
    assert bundles == ["@deepseek-ai/dsh-base", "@deepseek-ai/dsh-web-app", "dsh-backscroll"]


def test_repeating_it_keeps_saved_settings_and_the_users_own_rows(run, patch):
    patch.parent.mkdir(parents=True)
    patch.write_text(own := "# mine\n- id: other\n  disabled: !!js process.env.OFF === '1'\n")
    run("dsh", "install", "--set", "mode=rescue", "--set", "summary_model=aux/cheap")
    run("dsh", "uninstall")
    assert "aux/cheap" in run("dsh", "install", "--set", "retain_ratio=0.2").out
    assert saved(patch) == {
        "python": sys.executable,
        "mode": "rescue",
        "summary_model": "aux/cheap",
        "retain_ratio": 0.2,
    }
    assert patch.read_text().startswith(own)


@pytest.mark.parametrize("setting", ["mode=fast", "summary_model=no-provider", "colour=red"])
def test_bad_setting_is_refused_before_anything_is_written(run, tmp_path, setting):
    outcome = run("dsh", "install", "--set", setting)
    assert outcome.code == 2
    assert setting.partition("=")[0] in outcome.err
    assert not (tmp_path / "dsh").exists()


def test_bundle_records_the_interpreter(run, tmp_path):
    run("dsh", "bundle", "-o", tmp_path / "plugin.tgz")
    with tarfile.open(tmp_path / "plugin.tgz") as archive:
        (row,) = json.load(archive.extractfile("package/cordis.patch.yml"))[0]["insert"]
    assert row["config"] == {"python": sys.executable}


def test_bundle_never_replaces_someone_elses_folder(run, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert run("dsh", "bundle", "-o", tmp_path).code == 2
    assert (tmp_path / "notes.txt").exists()


def test_example_config_is_valid():
    assert PluginSettings.of(saved(Path(__file__).parents[2] / "examples/cordis.patch.yml")).mode == "direct"

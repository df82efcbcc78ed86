import json
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from backscroll.hosts.dsh.profile import Profile, install_faults
from backscroll.hosts.dsh.settings import PluginSettings
from tests.support.systems import needs_posix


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


@pytest.mark.parametrize("name", ["desktop", "Desktop"])
def test_desktop_is_refused_before_the_apps_first_launch(run, tmp_path, name):
    outcome = run("dsh", "install", "--profile", name)
    assert outcome.code == 2
    assert "desktop app once" in outcome.err
    assert not (tmp_path / "dsh").exists()


def test_desktop_keeps_the_bundles_that_the_app_gave_it(run, tmp_path):
    (manifest := tmp_path / "dsh/profiles/desktop/package.json").parent.mkdir(parents=True)
    manifest.write_text(json.dumps({"dsh": {"profile": {"bundles": ["the-apps-own"]}}}))
    assert "--profile desktop" in run("dsh", "install").out
    assert run("dsh", "install", "--profile", "desktop").code == 0
    assert json.loads(manifest.read_text())["dsh"]["profile"]["bundles"] == ["the-apps-own", "dsh-backscroll"]


@pytest.mark.parametrize("before", [{}, {"python": "python3"}, {"python": "/unmounted/python"}, {"automatic": False}])
def test_changing_one_setting_changes_no_other(run, patch, before):
    run("dsh", "install")
    patch.write_text(json.dumps([{"id": "backscroll", "config": before}]))
    assert "rescue mode" in run("dsh", "install", "--set", "summary_model=aux/cheap").out
    assert saved(patch) == {**before, "summary_model": "aux/cheap"}


def test_installing_again_repairs_a_moved_interpreter_and_writes_no_mode(run, patch):
    run("dsh", "install", "--set", "python=/moved/python", "--set", "mode=")
    run("dsh", "uninstall")
    run("dsh", "install")
    assert saved(patch) == {"python": sys.executable}


def test_changing_a_setting_leaves_a_package_that_the_host_added(run, patch):
    run("dsh", "bundle", "-o", patch.parent / "node_modules/dsh-backscroll", "--set", "retain_ratio=0.2")
    manifest = {"dependencies": {"dsh-backscroll": "file:x.tgz"}, "dsh": {"profile": {"bundles": ["dsh-backscroll"]}}}
    patch.with_name("package.json").write_text(json.dumps(manifest))
    assert "rescue mode" in run("dsh", "install", "--set", "summary_model=aux/cheap").out
    assert saved(patch) == {"retain_ratio": 0.2, "summary_model": "aux/cheap"}
    assert json.loads(patch.with_name("package.json").read_text()) == manifest
    assert not list(install_faults(Profile("web")))


@needs_posix("links that any user may make")
def test_uninstall_removes_pnpms_link_and_not_what_it_points_at(run, patch, tmp_path):
    run("dsh", "install")
    bundle = patch.parent / "node_modules/dsh-backscroll"
    bundle.symlink_to(clone := bundle.rename(tmp_path / "clone"))
    run("dsh", "uninstall")
    assert not bundle.exists() and (clone / "index.js").exists()


def test_bundle_holds_no_path_of_its_builder(run, tmp_path):
    run("dsh", "bundle", "-o", tmp_path / "plugin.tgz")
    paths = [sys.prefix, str(tmp_path), str(Path(__file__).parents[3])]
    with tarfile.open(tmp_path / "plugin.tgz") as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    assert "package/python/src/backscroll/hosts/dsh/sidecar.py" in files
    assert not [name for name, content in files.items() if any(path.encode() in content for path in paths)]


def test_bundle_promises_no_setting_that_a_saved_row_overrides(run, tmp_path):
    command = ("dsh", "bundle", "-o", tmp_path / "plugin.tgz", "--set", "summary_model=aux/new")
    assert "paid for by aux/new" in run(*command).err
    run("dsh", "install", "--set", "summary_model=aux/saved")
    said = run(*command).err
    assert "paid for by aux/saved" in said
    assert "aux/new" not in said


def test_bundle_never_replaces_a_clone_of_the_repository(run, tmp_path):
    shutil.copy(Path(__file__).parents[3] / "package.json", tmp_path)
    assert run("dsh", "bundle", "-o", tmp_path).code == 2


def test_bundle_never_replaces_someone_elses_folder(run, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert run("dsh", "bundle", "-o", tmp_path).code == 2
    assert (tmp_path / "notes.txt").exists()


def test_example_config_is_valid():
    assert PluginSettings.of(saved(Path(__file__).parents[3] / "examples/cordis.patch.yml")).mode == "direct"

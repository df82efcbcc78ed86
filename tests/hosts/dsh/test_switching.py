"""Coming from another compaction plugin, with stand-ins for those plugins."""

import json
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from backscroll.errors import InvalidInput
from backscroll.hosts.dsh.settings import PluginSettings
from backscroll.settings import OLD_KEYS
from tests.support.host import wait_until
from tests.support.talk import prose

STAND_IN = str(Path(__file__).parents[2] / "support/compactor.mjs")
SAVIOUR_ROW = {"id": "dsh-compact-saviour", "config": {"provider": "acme", "model": "cheap", "reasoningEffort": "low"}}


def stand_in(row, **config):
    return {"id": row, "name": STAND_IN, "config": config}


@pytest.fixture
def profile(tmp_path):
    """Writes the web profile as another plugin's user has it."""
    folder = tmp_path / "dsh/profiles/web"
    folder.mkdir(parents=True)

    def write(rows=(), bundles=()):
        (folder / "package.json").write_text(json.dumps({"dsh": {"profile": {"bundles": list(bundles)}}}))
        (folder / "cordis.patch.yml").write_text(json.dumps(list(rows)))
        return folder

    return write


def saved(folder):
    (row,) = [row for row in YAML().load(folder / "cordis.patch.yml") if row.get("id") == "backscroll"]
    return {name: value for name, value in row["config"].items() if name != "python"}


def write_json(path, value):
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(value))


@pytest.mark.parametrize("package", ["dsh-lossless-context", "dsh-compact-saviour", "dsh-compaction-weave"])
def test_install_and_doctor_say_what_to_remove(run, profile, tmp_path, package):
    profile(bundles=[package])
    command = f"dsh plugin --profile web remove {package}"
    assert command in run("dsh", "install", "--profile", "web").out
    doctor = run("--db", tmp_path / "none.db", "doctor")
    assert doctor.code == 1
    assert command in doctor.out


def test_a_row_inside_a_preset_is_found_and_a_disabled_plugin_is_not(run, profile):
    preset = {"id": "preset-agent", "config": {"plugins": [{"name": "dsh-lossless-context/agent"}]}}
    profile([preset, {"id": "dsh-compact-saviour", "disabled": True}], ["dsh-compact-saviour"])
    said = run("dsh", "install", "--profile", "web").out
    assert "rows named dsh-lossless-context/agent" in said
    assert "saviour" not in said


def test_settings_are_offered_then_carried_over_once(run, profile):
    stock = {"thresholdRatio": 0.1, "retainRatio": 0.05, "summarizationProvider": "a", "summarizationModel": "b"}
    folder = profile([{"id": "compaction-basic", "config": {**stock, "headroomTokens": 9}}, SAVIOUR_ROW])
    offered = run("dsh", "install", "--profile", "web").out
    assert "--carry-over" in offered
    assert 'summary_model="acme/cheap" (from dsh-compact-saviour)' in offered
    assert "headroomTokens" in offered
    assert saved(folder) == {"mode": "direct"}

    said = run("dsh", "install", "--profile", "web", "--carry-over", "--set", "reasoning_effort=high").out
    assert "in rescue mode" in said
    assert saved(folder) == {
        "mode": "rescue",
        "summary_model": "acme/cheap",
        "reasoning_effort": "high",
        "threshold_ratio": 0.1,
        "retain_ratio": 0.05,
    }
    run("dsh", "install", "--profile", "web", "--set", "mode=direct")
    assert "carry" not in run("dsh", "install", "--profile", "web").out


def test_settings_files_are_carried_over_but_for_bad_values(run, profile, tmp_path):
    folder = profile()
    policy = {"provider": "p", "model": "m", "summarizationProvider": "q", "summarizationModel": "n", "maxTokens": 900}
    lossless = {
        "summaryModel": {"provider": "", "model": ""},
        "retainTokens": 0,
        "rotationMode": "auto",
        "leafChunkTokens": "many",
        "modelPoliciesJson": json.dumps([policy]),
    }
    write_json(tmp_path / "plugins/dsh-lossless-context/config.json", lossless)
    write_json(tmp_path / "dsh/storages/dsh-compaction-weave/summary-config.json", {"provider": "w", "model": "x"})
    assert "leaf_tokens of dsh-lossless-context" in run("dsh", "install", "--profile", "web", "--carry-over").out
    assert saved(folder) == {
        "mode": "direct",
        "summary_model": "w/x",
        "rotation": "auto",
        "model_policies": [{"provider": "p", "model": "m", "summary_model": "q/n", "summary_tokens": 900}],
    }


def test_an_unreadable_settings_file_does_not_stop_the_install(run, profile, tmp_path):
    profile()
    write_json(tmp_path / "plugins/dsh-lossless-context/config.json", [])
    outcome = run("dsh", "install", "--profile", "web", "--carry-over")
    assert outcome.code == 0
    assert "cannot be read" in outcome.out


def test_an_old_keys_error_names_ours():
    for old, ours in OLD_KEYS.items():
        assert ours in PluginSettings.model_fields
        with pytest.raises(InvalidInput, match=f"{old}: .*use {ours}"):
            PluginSettings.of({old: 1})


def test_we_stand_aside_for_a_plugin_until_it_is_removed(host, server):
    host.install(threshold_ratio=0.3, retain_tokens=0)
    host.start(rows=[{"insert": [stand_in("dsh-compact-saviour", routes=True, delay=300)]}])
    host.say(f"The code is PELICAN-42. {prose(1, 3000)}")
    host.say("Go on.")
    assert "remove dsh-compact-saviour" in host.status()
    assert not server.summaries
    assert host.inside("return ctx.get('compactionRoutes').isTheirs")

    host.unload("dsh-compact-saviour")
    assert "PELICAN-42" in host.call("lcm_recall", query="the code is")
    wait_until(host.checkpoints)
    assert host.inside("return typeof ctx.get('compactionRoutes').register") == "function"

    # Added to a running host, it finds both names free.
    host.inside("await ctx.loader.create(row)", row=stand_in("lossless-context-settings", recall=True))
    host.inside("await ctx.loader.create(row)", row=stand_in("compaction-weave-gate"))
    assert host.call("lcm_recall", query="code") == "their answer"
    assert "remove dsh-lossless-context, dsh-compaction-weave" in host.status()
    assert "already" not in host.stderr


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0, 1500])
def test_another_recall_tool_keeps_its_name_whichever_loads_first(host, delay):
    host.install().start(rows=[{"insert": [stand_in("unknown", recall=True, delay=delay)]}])
    assert host.call("lcm_recall", query="code") == "their answer"
    assert "another plugin provides lcm_recall" in host.status()
    assert "already registered" not in host.stderr

"""What the manual of version 0.1.0 shows still works. Its names are frozen in support/released_api.json."""

import inspect
import json
import os
import sys
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer.main
from mcp import Client, StdioServerParameters

import backscroll
import backscroll.cli
from tests.support.faulty_model import FaultyModel
from tests.support.talk import turns

RELEASED = json.loads((Path(__file__).parent / "support" / "released_api.json").read_text())


def shape_of(function):
    """How a function may be called. `*` and `**` stand for any further arguments."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    names = {p: {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, p.name) for p in parameters}
    return {
        "awaited": inspect.iscoroutinefunction(function),
        "positional": [names[p] for p in parameters if p.kind <= p.VAR_POSITIONAL],
        "named": [names[p] for p in parameters if p.kind not in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL)],
        "required": [p.name for p in parameters if p.default is p.empty and names[p] == p.name],
    }


def shape_of_command(words):
    """The same for a command. A flag that takes a value ends in `=`, and a variable begins with `$`."""
    command = typer.main.get_command(backscroll.cli.app)
    for word in words.split()[1:]:
        command = command.commands[word]
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    options = [p for p in command.params if p.param_type_name == "option"]
    flags = [flag + "=" * (not p.is_flag) for p in options for flag in (*p.opts, *p.secondary_opts)]
    return {
        "positional": [p.name + "..." * (p.nargs == -1) for p in arguments],
        "named": flags + [f"${p.envvar}" for p in options if p.envvar],
        "required": [p.opts[0] for p in command.params if p.required],
    }


def shape_of_schema(schema):
    """The same for a tool. Each value of an enum counts as a name."""
    properties = schema["properties"].items()
    names = [f"{name}: {kind}" for name, about in properties for kind in (about["type"], *about.get("enum", ()))]
    return {"positional": [], "named": names, "required": schema.get("required", [])}


def assert_compatible(now, released):
    assert now.get("awaited") == released.get("awaited")
    assert now["positional"][: len(released["positional"])] == released["positional"]
    assert set(released["named"]) <= set(now["named"])
    assert set(now["required"]) <= set(released["required"])


@pytest.mark.parametrize("module", RELEASED["exports"])
def test_names_are_exported(module):
    module, released = resolve_name(module), RELEASED["exports"][module]
    assert set(released) <= {name for name in module.__all__ if hasattr(module, name)}


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_calls_are_accepted(name):
    assert_compatible(shape_of(resolve_name(name)), RELEASED["signatures"][name])


def test_errors_keep_their_bases_and_codes():
    for name, bases in RELEASED["errors"].items():
        assert set(bases) <= {base.__name__ for base in getattr(backscroll, name).__mro__}, name
    assert set(RELEASED["failures"]) <= set(backscroll.Failure)


def results_of(db):
    """One of each object that the API hands out, since not all of their classes are exported."""
    model, progress = FaultyModel(), []
    session = db.session("s", context_window=4000, summary_model=model)
    session.extend(turns(10))
    report = session.compact(on_progress=progress.append)
    session.extend(turns(10, start=10))
    model.fault, model.share = "auth", 1
    with pytest.raises(backscroll.ModelError) as raised:
        session.compact()
    client = {"context_window": 4000, "base_url": "http://127.0.0.1", "api_key": "unused"}
    return {
        "Session": session,
        "Report": report,
        "progress": progress[0],
        "backoff": session.backoff(),
        "hits": session.search("step"),
        "Hit": session.search("step")[0],
        "Page": session.expand(seq=0),
        "ModelError": raised.value,
        "ModelRequest": backscroll.ModelRequest(system="", prompt="", max_tokens=1),
        "ModelReply": backscroll.ModelReply(text=""),
        "OpenAIChatModel": backscroll.OpenAIChatModel("m", **client),
        "AnthropicModel": backscroll.AnthropicModel("m", **client),
    }


def test_results_keep_their_fields(db):
    results = results_of(db)
    fields = [(name, field) for name, fields in RELEASED["fields"].items() for field in fields]
    assert [(name, field) for name, field in fields if not hasattr(results[name], field)] == []


async def test_the_async_api_has_the_same_methods_awaited(tmp_path):
    await (await backscroll.connect_async(tmp_path / "test.db")).close()
    async with backscroll.connect_async(tmp_path / "test.db") as db:
        session = await db.session("s")
        assert [field for field in RELEASED["fields"]["Session"] if not hasattr(session, field)] == []
        for prefix, opened in {"backscroll:Database.": db, "backscroll:Session.": session}.items():
            for name, released in RELEASED["signatures"].items():
                if name.startswith(prefix):
                    method = getattr(opened, name.removeprefix(prefix))
                    assert_compatible(shape_of(method), released | {"awaited": True})


@pytest.mark.parametrize(("name", "value"), RELEASED["settings"].items())
def test_the_library_takes_each_setting(db, name, value):
    assert db.session("s", **{name: value}).id == "s"


def test_the_plugin_takes_each_setting(run, tmp_path):
    values = RELEASED["settings"] | RELEASED["plugin_settings"]
    flags = [f"--set={name}={json.dumps(value)}" for name, value in values.items()]
    outcome = run("dsh", "bundle", "--output", tmp_path / "bundle", *flags)
    assert outcome.code == 0, outcome.err


def test_the_recall_tool_keeps_its_arguments(db):
    session = db.session("s", format="anthropic")
    session.extend(turns(1))
    assert session.tool["name"] == "lcm_recall"
    assert_compatible(shape_of_schema(session.tool["input_schema"]), RELEASED["recall"])
    filters = {"limit": 1, "origin": "user", "tool": "run", "first_seq": 0, "last_seq": 1, "newest": True}
    for arguments in ({"action": "search", "query": "step", **filters}, {"action": "expand", "seq": 0, "offset": 1}):
        assert not session.recall(arguments).startswith("Error")


async def mcp_tools(database, flags):
    arguments = ["-m", "backscroll", "--db", os.fspath(database), "mcp", flags]
    async with Client(StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))) as mcp:
        return {tool.name: shape_of_schema(tool.input_schema) for tool in (await mcp.list_tools()).tools}


@pytest.mark.parametrize("flags", RELEASED["mcp"])
async def test_the_mcp_server_keeps_its_tools(db, location, flags):
    db.session("s").extend(turns(1))
    tools = await mcp_tools(location, flags)
    for name, released in RELEASED["mcp"][flags].items():
        assert_compatible(tools[name], released)


@pytest.mark.parametrize("words", RELEASED["commands"])
def test_commands_keep_their_flags(words):
    assert_compatible(shape_of_command(words), RELEASED["commands"][words])


def test_installed_copies_find_the_command():
    (script,) = entry_points(group="console_scripts", name="backscroll")
    assert script.load() is resolve_name("backscroll.cli:main")

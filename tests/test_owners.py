"""Keeping customers apart by `owner`, in the library and on the command line."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import backscroll
from tests.support.logs import claude, write
from tests.support.talk import assistant, user


@pytest.fixture
def shop(db):
    for id, owner in [("a", "acme"), ("e", "eu/acme"), ("g", "globex"), ("n", None)]:
        db.session(id, owner=owner).append(user(f"The vault code of {id}."))
    return db


def owners(db):
    return {one.id: one.owner for one in db.sessions()}


def test_an_owner_is_an_exact_key(shop):
    assert [one.id for one in shop.sessions(owner="acme")] == ["a"]
    for query in ("vault", "aul", None):
        assert [hit.session for hit in shop.search(query, owner="acme")] == ["a"]
    assert shop.sessions(owner="ACME") == list(shop.search("vault", owner="eu")) == []
    assert len(shop.search("vault")) == 4


def test_another_owners_open_raises_and_changes_and_tells_nothing(shop):
    before = shop.sessions()
    with pytest.raises(backscroll.InvalidInput, match="another owner") as refused:
        shop.session("a", owner="globex", title="Mine", parent="g", format="anthropic", redact=True)
    assert "acme" not in str(refused.value)
    assert shop.sessions() == before
    assert shop.session("a").messages() == shop.session("a", owner="acme").messages() == [user("The vault code of a.")]


@pytest.mark.parametrize("owner", ["", 0, 7, "a\0"])
def test_a_bad_owner_never_passes_for_the_operator(shop, owner):
    for call in (shop.session, shop.search, shop.forget, lambda _, **key: shop.sessions(**key)):
        with pytest.raises(backscroll.InvalidInput, match="an owner is"):
            call("a", owner=owner)
    assert len(shop.sessions()) == 4


def test_an_owner_passes_down_a_family(db):
    db.session("child", parent="root")
    db.session("grandchild", parent="child")
    db.session("root", owner="acme")
    db.session("later", parent="grandchild")
    assert set(owners(db).values()) == {"acme"}


def test_no_session_descends_from_another_owners(shop):
    shop.session("orphan", parent="future", owner="acme")
    before = owners(shop)
    for id, terms in [("new", {"parent": "a"}), ("g", {"parent": "a"}), ("n", {"parent": "a"}), ("future", {})]:
        with pytest.raises(backscroll.InvalidInput, match="another owner"):
            shop.session(id, owner="globex", **terms)
    assert owners(shop) == before
    assert shop.sessions(parent="a") == []


def test_forgetting_keeps_to_the_owner(shop):
    shop.session("a1", parent="thread", owner="acme")
    shop.session("g1", parent="thread", owner="globex")
    shop.session("a2", parent="a")
    with pytest.raises(backscroll.NotFound):
        shop.forget("a", owner="globex")
    with pytest.raises(backscroll.InvalidInput):
        shop.forget()
    shop.forget("thread", owner="globex")
    assert set(owners(shop)) == {"a", "a1", "a2", "e", "g", "n"}
    for _ in range(2):
        shop.forget(owner="acme")
    assert set(owners(shop)) == {"e", "g", "n"}


def test_a_forgotten_session_starts_again_as_its_owners_and_never_as_anothers(db):
    held = db.session("s", owner="acme")
    db.forget(owner="acme")
    held.append(user("Again."))
    assert owners(db) == {"s": "acme"}
    db.forget("s")
    db.session("s", owner="globex").append(user("Secret."))
    for call in (held.messages, lambda: held.append(user("Mine.")), lambda: held.recall({"query": "secret"})):
        with pytest.raises(backscroll.InvalidInput, match="another owner"):
            call()


def test_other_owners_sessions_do_not_crowd_a_search(db):
    for number, owner in enumerate(["acme"] * 24 + ["globex"] * 24 + ["acme"]):
        db.session(f"s{number}", owner=owner).append(user("kafka"))
    assert len(db.search("kafka", owner="acme")) == 10


async def test_the_async_api_has_the_same(location):
    async with backscroll.connect_async(location) as db:
        await (await db.session("s", owner="acme")).append(user("kafka"))
        with pytest.raises(backscroll.InvalidInput):
            await db.session("s", owner="globex")
        assert [len(await db.search("kafka", owner=owner)) for owner in ("acme", "globex")] == [1, 0]
        await db.forget(owner="acme")
        assert await db.sessions() == []


def test_of_owners_who_race_for_a_family_one_wins(location, db):
    def claim(owner, id, parent):
        with backscroll.connect(location) as own:
            for number in range(15):
                start.wait(30)
                with suppress(backscroll.InvalidInput):
                    own.session(f"{id}{number}", owner=owner, parent=parent and f"{parent}{number}")

    start = threading.Barrier(3)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(claim, "abc", ("root", "root", "child"), (None, None, "root")))
    found = owners(db)
    assert all(len({found.get(f"root{n}"), found.get(f"child{n}")} - {None}) == 1 for n in range(15))


def test_a_session_opens_while_another_connection_forgets_it(location, db):
    def forget():
        with backscroll.connect(location) as other:
            while not done.is_set():
                with suppress(backscroll.NotFound):
                    other.forget("s")

    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        forgetting = pool.submit(forget)
        try:
            for _ in range(150):
                assert db.session("s", title="T", parent="p").messages() == []
        finally:
            done.set()
        forgetting.result()


@pytest.mark.parametrize(
    ("asked", "found"),
    [
        ("acme", {"acme", "/srv/acme"}),
        ("eu", set()),
        ("eu/acme", {"eu/acme"}),
        ("/acme", set()),
        ("srv", {"/srv/acme"}),
    ],
)
def test_only_a_project_that_is_a_folder_is_known_by_its_parts(db, asked, found):
    for project in ("acme", "eu/acme", "/srv/acme"):
        db.session(project, project=project)
    assert {one.project for one in db.sessions(project=asked)} == found


@pytest.mark.parametrize(
    "command",
    [
        "search vault",
        "expand --seq 0",
        "describe",
        "export",
        "pin",
        "pin note --context-window 16000",
        "preview --context-window 16000",
        "compact --context-window 16000",
        "forget --yes",
    ],
)
def test_a_command_finds_only_its_owners_session(shop, run, command):
    refused = run(*command.split(), "--session", "a", "--owner", "globex")
    assert (refused.code, refused.out, "there is no session 'a'" in refused.err) == (2, "", True)
    assert run(*command.split(), "--session", "a", "--owner", "acme").code == 0


def test_commands_across_sessions_keep_to_the_owner(shop, run):
    assert [hit["session"] for hit in run("search", "vault", "--owner", "acme", "--json").json] == ["a"]
    assert [one["owner"] for one in run("sessions", "--owner", "acme", "--json").json] == ["acme"]
    assert run("forget", "--owner", "", "--yes").code == run("forget", "--yes").code == 2
    assert run("forget", "--owner", "globex", "--older-than", "0s", "--yes").out == "Forgot 1 session.\n"
    assert run("forget", "--owner", "acme", "--yes").out == "Forgot 1 session.\n"
    assert set(owners(shop)) == {"e", "n"}


def test_owners_who_import_from_one_path_keep_their_own_sessions(db, run, tmp_path):
    log = tmp_path / "upload.jsonl"
    for owner in ("acme", "globex", "initech", "globex"):
        assert run("import", write(log, [claude("user", f"I am {owner}", None)]), "--owner", owner).code == 0
    assert sorted((one.owner, one.title, one.events) for one in db.sessions()) == [
        (owner, f"I am {owner}", 1) for owner in ("acme", "globex", "initech")
    ]
    assert run("import", log, "--session", "s", "--owner", "globex").code == 2


def test_importing_an_unchanged_file_gives_its_session_the_owner(db, run, tmp_path):
    log = write(tmp_path / "chat.jsonl", [user("Hi."), assistant("Hello.")])
    run("import", log)
    assert run("import", log, "--owner", "acme").out == "chat: 0 new events\n"
    assert owners(db) == {"chat": "acme"}


def test_a_copy_keeps_owners_and_joins_no_other_owners_family(db, location, run, tmp_path):
    with backscroll.connect(source := tmp_path / "source.db") as origin:
        for id, owner, parent in [("a", "acme", None), ("stray", "acme", "g"), ("n", None, None)]:
            origin.session(id, owner=owner, parent=parent)
        db.session("g", owner="globex")
        outcome = run("copy", source, os.fspath(location), "--owner", "acme")
        assert (outcome.code, "another owner" in outcome.err) == (1, True)
        assert owners(db) == {"g": "globex", "a": "acme"}
        for owner in (None, "initech"):
            origin.session("n", owner=owner)
            assert run("copy", source, os.fspath(location), "--session", "n").code == 0
            assert owners(db)["n"] == owner

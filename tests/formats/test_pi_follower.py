"""What the sidecar takes from pi's log as the present conversation."""

import json

from backscroll.formats import FORMATS

PI = FORMATS["pi"]


def said(role, text, **fields):
    return {"type": "message", "message": {"role": role, "content": [{"type": "text", "text": text}], **fields}}


def write(log, **rows):
    parent = None
    with log.open("a") as file:
        for id, row in rows.items():
            print(json.dumps({"id": id, "parentId": parent, **row}), file=file)
            parent = id


def ids(entries):
    return "".join(PI.entry_id(entry.message) for entry in entries)


def test_the_branch_leads_to_the_tip_and_holds_only_what_pi_sends(tmp_path):
    follower = PI.follower(log := tmp_path / "log.jsonl", "s")
    assert ids(follower.branch("a", ())) == ""
    write(log, s=said("system", ""), a=said("user", "one"), x=said("assistant", "", stopReason="error"))
    write(log, b=said("assistant", "two") | {"parentId": "x"})
    write(log, c=said("assistant", "other") | {"parentId": "a"})
    assert [ids(follower.branch(tip, ())) for tip in ("b", None, "")] == ["ab", "ac", ""]


def test_pis_compactions_and_edits_count_and_our_copies_do_not(tmp_path):
    fold = {"content": [{"type": "text", "text": "folded", "backscroll": True}]}
    write(
        log := tmp_path / "log.jsonl",
        a=said("user", "one"),
        b=said("assistant", "two"),
        c=said("user", "three"),
        d=said("assistant", "four"),
        e={"type": "compaction", "summary": "ours", "firstKeptEntryId": "b", "details": {"backscroll": True}},
        f={"type": "context_edit", "targetId": "a", "replacement": fold},
        g={"type": "context_edit", "targetId": "c", "replacement": {"content": "edited"}},
        h={"type": "context_edit", "targetId": "d", "replacement": None},
        i={"type": "compaction", "summary": "stock", "firstKeptEntryId": "b"},
    )
    branch = PI.follower(log, "s").branch(None, ())
    assert ids(branch) == "abci" and (branch[-1].summary, branch[-1].keeps) == ("stock", 2)
    assert branch[2].message["message"] == {"role": "user", "content": "edited"}
    assert [PI.message_at(log, "s", entry.frame) for entry in branch] == [entry.message for entry in branch]

"""Who gets a checkpoint's room, and that a merge covers all that it was given."""

import random
import re

import pytest

from backscroll import Failure, ModelError
from backscroll.history.tokens import estimate
from tests.compaction.test_reading_and_lengths import Obliging, words_asked
from tests.support.talk import assert_covered, assistant, checkpoint_of, prose, tool_step, turns, user

_EVENT = re.compile(r'<event seq="(\d+)[-\d]*" origin="(\w+)">(.*?)</event>', re.DOTALL)


def tokens_in(checkpoint, *tags):
    return sum(estimate(text) for tag in tags for text in re.findall(f"<{tag}>.*</{tag}>", checkpoint, re.DOTALL))


def facts(seq, count, letters="abcdefghiklmnoprstuw"):
    """Words that no other part of the conversation has."""
    rng = random.Random(seq)
    return ["".join(rng.choices(letters, k=4)) for _ in range(count)]


def reader(kept, letters="abcdefghiklmnoprstuw"):
    """A model whose merges draw only on `kept(parts)`. It lists each leaf's facts in `leaves`."""

    def reply(prompt):
        events, count = _EVENT.findall(prompt), words_asked(prompt) // (2 if letters.isascii() else 4)
        parts = [text.split() for _, origin, text in events if origin == "summary"]
        if said := [(seq, text) for seq, origin, text in events if origin != "summary"]:
            seq = said[0][0]
            stated = re.findall(r"Facts: ([^.]*)", " ".join(text for _, text in said))
            parts.append(model.leaves.setdefault(seq, " ".join(stated).split()[:count] or facts(seq, count, letters)))
        parts = [[word for word in part if word.isalpha()] for part in kept(parts)]
        words = [word for part in parts for word in random.Random(0).sample(part, min(len(part), count // len(parts)))]
        return "\n".join("- " + " ".join(words[at : at + 5]) for at in range(0, len(words), 5))

    model = Obliging(reply)
    model.leaves = {}
    return model


def leaves_missing(model, session):
    summary = checkpoint_of(session.context()).partition("</summary>")[0]
    return [seq for seq, words in model.leaves.items() if not any(word in summary for word in words)]


@pytest.mark.parametrize(
    "letters", ["abcdefghiklmnoprstuw", "".join(map(chr, range(0x4E00, 0x5200)))], ids=["en", "zh"]
)
@pytest.mark.parametrize("end", [slice(-1, None), slice(1)], ids=["last", "first"])
def test_merge_that_dwells_on_one_end_is_written_again(db, location, end, letters):
    model = reader(lambda parts: parts[end], letters)
    session = db.session("s", context_window=8000, summary_model=model, leaf_tokens=4000)
    session.extend(turns(100))
    session.compact()
    assert any('origin="summary"' in prompt for prompt in model.prompts)
    assert leaves_missing(model, session) == []
    assert_covered(location, "s")


def test_half_that_comes_back_as_a_stub_gives_way_to_its_own_lines(db):
    def kept(parts):
        is_leaf = parts[-1] in model.leaves.values() and 'origin="summary"' not in model.prompts[-1]
        return parts[-1:] if is_leaf or len(parts) > 2 else [["hello"]]

    model = reader(kept)
    session = db.session("s", context_window=8000, summary_model=model, leaf_tokens=4000)
    session.extend(turns(100))
    session.compact()
    assert leaves_missing(model, session) == []


def test_half_that_the_model_fails_at_does_not_fail_the_merge(db):
    def kept(parts):
        first = re.search(r'<event seq="[-\d]+" origin="summary">', model.prompts[-1])
        if first and any(first[0] in earlier for earlier in model.prompts[:-1]):
            raise ModelError(Failure.DEGENERATE, "it echoed a half")
        return parts[:1]

    model = reader(kept)
    session = db.session("s", context_window=8000, summary_model=model, leaf_tokens=4000)
    session.extend(turns(100))
    session.compact()
    assert " branch #0-" in session.describe()
    assert leaves_missing(model, session) == []


@pytest.mark.parametrize("step", [100, 10], ids=["at once", "bit by bit"])
def test_merge_of_one_line_does_not_replace_all_that_it_was_given(db, step):
    model = reader(lambda parts: [["hello"]] if 'origin="summary"' in model.prompts[-1] else parts)
    session = db.session("s", context_window=8000, summary_model=model, leaf_tokens=4000)
    for start in range(0, 100, step):
        session.extend(turns(step, start=start))
        session.compact()
        if any('origin="summary"' in prompt for prompt in model.prompts):
            break
    assert 'origin="summary"' in "".join(model.prompts)
    assert leaves_missing(model, session) == []


def test_new_work_does_not_push_out_the_summary_that_it_is_read_with(db):
    model = reader(lambda parts: parts[-1:])
    session = db.session("s", context_window=8000, summary_model=model)
    for start in range(0, 200, 20):
        session.extend([user(f"Facts: {' '.join(facts(start, 200))}."), assistant("ok"), *turns(20, start=start)])
        session.compact()
        if has_merged := any('origin="summary"' in prompt for prompt in model.prompts):
            break
    assert has_merged
    assert leaves_missing(model, session) == []


def test_even_merge_is_paid_for_once_and_told_what_to_cover(db):
    model = reader(lambda parts: parts)
    session = db.session("s", context_window=8000, summary_model=model, leaf_tokens=4000)
    session.extend(turns(100))
    session.compact()
    merges = [prompt for prompt in model.prompts if 'origin="summary"' in prompt]
    read = [seqs for prompt in merges for seqs in re.findall(r'<event seq="([-\d]+)"', prompt)]
    assert len(read) == len(set(read)) >= 4
    assert all(f"#{seqs}" in "".join(prompt.partition("</transcript>")[2] for prompt in merges) for seqs in read)


def test_summary_has_more_of_a_small_checkpoint_than_small_talk(db):
    session = db.session("s", context_window=4096, summary_model=Obliging(), leaf_tokens=2000)
    session.extend(turns(92, words=25))
    session.compact()
    checkpoint = checkpoint_of(session.context())
    assert tokens_in(checkpoint, "summary") > tokens_in(checkpoint, "user-words")


def test_rules_come_before_a_long_summary(db):
    rules = [f"From now on, never write to the {name} table." for name in facts(0, 20)]
    model = Obliging(lambda prompt: prose(prompt, words_asked(prompt) * 2))
    session = db.session("s", context_window=4096, summary_model=model)
    session.extend([*(message for rule in rules for message in (user(rule), assistant("Noted."))), *turns(20)])
    assert not session.compact().digest
    assert [rule for rule in rules if rule not in checkpoint_of(session.context())] == []


def test_quotes_ledger_and_names_do_not_grow_to_fill_a_large_checkpoint(db):
    session = db.session("s", context_window=128_000, summary_model=Obliging(), retain_tokens=0)
    for n, name in enumerate(facts(0, 150)):
        edit = tool_step(f"c{n}", "edit", {"path": f"{name}/{name}_{n}.py"}, " ".join(f"{name}_{k}x" for k in range(9)))
        session.extend([user(f"{name} {prose(n, 60)}"), *edit, assistant(prose(-n, 60))])
    session.compact()
    assert 2000 < tokens_in(checkpoint_of(session.context()), "user-rules", "user-words", "ledger", "names") < 4200

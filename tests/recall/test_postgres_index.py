"""The index on PostgreSQL, with FTS5 as its yardstick."""

import random
from contextlib import closing

import pytest

import backscroll
from backscroll.limits import SEQ_LIMIT
from backscroll.store import connect_to
from backscroll.store.index import Phrase, Scope
from backscroll.store.location import location_of
from tests.support.talk import user

WORDS = [f"{start}{end}" for start in ("ab", "abc", "库", "é") for end in range(12)]


@pytest.fixture
def url(postgres):
    return postgres.new_store()


@pytest.fixture
def store(url):
    with closing(connect_to(location_of(url))) as db:
        yield db


@pytest.fixture
def yardstick(tmp_path):
    with closing(connect_to(tmp_path / "fts5.db")) as db:
        yield db


def add(db, entries, session=1):
    with db.writing():
        for number, terms in entries.items():
            db.dialect.search_index(db, session).add(number, terms)


def scores(db, *phrases, scope=Scope(), limit=1000, newest=False):  # noqa: B008 (a tuple)
    with db.reading():
        return db.dialect.search_index(db, 1).scores(phrases, scope, limit, newest=newest)


def phrase(text):
    return Phrase(tuple(text.rstrip("*").split(" ")), text.endswith("*"))


def random_entries(seed):
    rng = random.Random(seed)
    return {n: " ".join(rng.choices(WORDS, k=rng.randint(1, 40))) for n in [*range(300), SEQ_LIMIT, SEQ_LIMIT + 1]}


def assert_scored_alike(store, yardstick):
    rng, found = random.Random(0), 0
    for _ in range(150):
        texts = [
            " ".join(rng.sample(WORDS, rng.randint(1, 2))) + rng.choice(["", "*"]) for _ in range(rng.randint(1, 2))
        ]
        scope = rng.choice([Scope(), Scope(first_seq=100), Scope(last_seq=200)])
        options = {"scope": scope, "limit": rng.choice([5, 1000]), "newest": rng.random() < 0.3}
        ours, theirs = (scores(db, *map(phrase, texts), **options) for db in (store, yardstick))
        assert list(ours.values()) == pytest.approx(list(theirs.values()))
        assert len(ours) == options["limit"] or ours == pytest.approx(theirs)
        found += bool(ours)
    assert found > 50


def test_scores_are_those_of_fts5_on_the_session_alone(store, yardstick):
    add(store, random_entries(2), session=11)
    for db in (store, yardstick):
        add(db, random_entries(1))
    assert_scored_alike(store, yardstick)


def test_erased_entries_leave_the_statistics(store, yardstick):
    add(store, random_entries(2))
    with store.writing():
        store.dialect.search_index.erase_sessions(store, [1])
    add(store, entries := random_entries(1))
    with store.writing():
        store.dialect.search_index(store, 1).erase([*range(50, 280), 999])
    add(yardstick, {number: terms for number, terms in entries.items() if not 50 <= number < 280})
    assert_scored_alike(store, yardstick)


@pytest.mark.parametrize(
    "filler",
    [["again"] * 30_000, [f"hash{n:036}" for n in range(40_000)], ["库" * 5000, "库" * 4999]],
    ids=["many positions", "many terms", "long terms"],
)
def test_an_entry_of_any_size_is_found_to_its_end(store, yardstick, filler):
    for db in (store, yardstick):
        add(db, {0: " ".join([*filler, "painted zebra"]), **dict.fromkeys(range(1, 9), "zebra painted")})
    for texts in (["painted zebra"], [filler[-1]], [f"{filler[-1]} paint*"], [filler[0], "zebra"]):
        assert scores(store, *map(phrase, texts)) == pytest.approx(scores(yardstick, *map(phrase, texts)))
        assert list(scores(store, *map(phrase, texts))) == [0]
    assert scores(store, phrase(filler[-1][:-1])) == {}


def test_no_term_is_query_syntax(store):
    odd = ["it's", "back\\", "a|b", "!c", "*", ":*", "%s", "?1"]
    add(store, dict(enumerate(odd)))
    assert [list(scores(store, Phrase((term,)))) for term in odd] == [[number] for number in range(len(odd))]
    assert scores(store, Phrase(("",))) == {}


def test_best_sessions_go_by_rare_words_and_by_all_words(store):
    add(store, dict.fromkeys(range(5100), "order"), session=1)
    add(store, dict.fromkeys(range(5100), "table"), session=2)
    add(store, {0: "order table"}, session=3)
    add(store, {0: "a zebra came by"}, session=4)
    with store.reading():
        best = store.dialect.search_index.best_sessions
        assert best(store, [phrase("order"), phrase("table"), phrase("zebra")], 1) == [4]
        assert best(store, [phrase("order"), phrase("table")], 1) == [3]
        assert best(store, [phrase("zeb*")], 9) == [4]
        assert best(store, [phrase("horse")], 9) == []


@pytest.mark.parametrize("is_analysed", [False, True])
def test_a_search_reads_only_the_entries_that_match(store, url, postgres, is_analysed):
    add(store, {**dict.fromkeys(range(200), "order table"), 200: "order zebra"})
    add(store, dict.fromkeys(range(200), "order zebra"), session=11)
    if is_analysed:
        postgres.sql("ANALYZE terms", url)
    read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relid = 'terms'::regclass"
    with store.writing():
        (before,) = store.execute(read).fetchone()
        assert list(scores(store, phrase("order zeb*"))) == [200]
        assert store.execute(read).fetchone() == (before + 1,)


def test_the_planner_keeps_no_sample_of_the_text(store, url, postgres):
    add(store, {number: f"zebra{number % 3} " * (1 + 3000 * (number % 2)) for number in range(20)})
    postgres.sql("ANALYZE terms", url)
    samples = postgres.sql("SELECT pg_stats::text FROM pg_stats WHERE schemaname = current_schema()", url)
    assert samples
    assert "zebra" not in str(samples)


def test_counts_are_those_that_scores_are_made_from(url):
    with backscroll.connect(url) as db:
        db.session("s").extend([user("painted zebra"), user("zebra painted"), user("a zebra"), user("a horse")])
        db.session("s").retract(2)
    with closing(connect_to(location_of(url))) as store, store.reading():
        index = store.dialect.search_index(store, 1)
        assert [index.count(of) for of in (None, phrase("zebra"), phrase("paint zeb*"), phrase(""))] == [4, 3, 1, 0]

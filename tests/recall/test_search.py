import random

import pytest

from backscroll.recall import search
from tests.support.talk import assistant, chinese, prose, tool_step, turns, user


@pytest.fixture
def session(db):
    """Already holding noise that shares words with what is looked for."""
    noisy = db.session("s")
    noisy.extend(user(f"{prose(n, 40)} dry run, user id, std vector 10 0 {chinese(n, 20)}") for n in range(120))
    return noisy


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("opened /srv/app/billing/order_table.py", "/srv/app/billing/order_table.py"),
        ("opened /srv/app/billing/order_table.py", "billing/order_table.py"),
        ("call fetchUserAvatarURL next", "UserAvatar"),
        ("call fetchUserAvatarURL next", "fetchuseravatarurl"),
        ("call fetchUserAvatarURL next", "user avatar"),
        ("set MAX_RETRY_DELAY_MS low", "retry_delay"),
        ("pass --dry-run first", "--dry-run"),
        ("a std::vector of them", "std::vector"),
        ("host 10.0.12.7 is down", "10.0.12.7"),
        ("commit 9f2c41d07be3aa51", "9f2c41d"),
        ("commit deadbeefcafe1234", "deadbee"),
        ("今天的天气很糟糕啊", "糟糕"),
        ("今天的天气很糟糕啊", "啊"),
        ("資料庫遷移失敗了", "遷移"),
        ("他叫𠮷田", "𠮷"),
        ("東京タワーへ行きました", "タワー"),
        ("데이터베이스를 백업했습니다", "백업"),
        ("请先安装Redis再继续", "redis"),
        ("请先安装Redis再继续", "安装Redis"),
        ("the Café in Málaga", "cafe malaga"),
        ("the cafe in Malaga", "café Málaga"),
        ('he typed "x AND (y OR z) NOT w"', '"x AND (y OR z) NOT w"'),
        ("use items[0] => first", "=>"),
        ("We picked Lisbon for the offsite.", "Which city did we pick for the offsite, do you remember?"),
        ("我们决定周五去杭州开会", "我们什么时候去杭州？"),
        ("the photosynthesis module", "tosynth"),
    ],
)
def test_what_people_type_comes_first(session, text, query):
    seq = session.append(assistant(f"{prose(1, 200)} {text} {prose(2, 200)}"))
    hit = session.search(query, limit=5)[0]
    assert hit.seq == seq
    assert text in hit.snippet


def test_exact_phrase_outranks_loose_words(session):
    session.append(user("zebra zebra zebra, crossing crossing, painted"))
    seq = session.append(user(f"{prose(1, 300)} a painted zebra crossing"))
    assert [(hit.seq, hit.exact) for hit in session.search("painted zebra crossing", limit=2)] == [
        (seq, True),
        (seq - 1, False),
    ]


def test_short_answer_is_found_by_the_question_before_it(session):
    seq = session.extend([assistant("Where shall the offsite party be?"), user("Lisbon.")])[1]
    assert seq in [hit.seq for hit in session.search("where is our party offsite", limit=3)]


def test_filters(session):
    first = session.append(user("zebra"))
    session.extend(
        [*tool_step("a", "bash", {}, "zebra"), *tool_step("b", "read", {}, "zebra zebra"), assistant("zebra")]
    )

    def found(**filters):
        return [hit.seq - first for hit in session.search("zebra", **filters)]

    assert found(origin="user") == [0]
    assert found(tool="bash") == [2]
    assert sorted(found(first_seq=first + 1, last_seq=first + 4)) == [2, 4]
    assert found(newest=True) == [5, 4, 2, 0]


def test_retracted_events_are_not_found(db):
    session = db.session("s")
    session.sync([*turns(1), user("a zebra")])
    session.sync([*turns(1), user("a horse")])
    assert session.search("zebra") == []


def test_many_retracted_drafts_do_not_hide_what_stands(db):
    session = db.session("s")
    for draft in range(60):
        session.sync([user(f"zebra {prose(1, 50)}"), user(f"zebra {draft}")])
    assert [hit.seq for hit in session.search("zebra")] == [60, 0]


def test_scan_that_stops_early_says_so(session, monkeypatch):
    monkeypatch.setattr(search, "SCAN_CHARS", 2000)
    assert "stopped early; go on with last_seq=" in session.recall({"query": "tosynth"})


@pytest.mark.slow
def test_no_query_raises(session):
    rng = random.Random(0)
    pieces = [
        *"\"'()[]{}*^:-+,.%_\\\x00\ud83d \n",
        "AND",
        "OR",
        "NOT",
        "NEAR(",
        "text:",
        "库",
        "é",
        "\u0301",
        "ﷺ",
        "order",
    ]
    for _ in range(400):
        assert isinstance(session.search("".join(rng.choices(pieces, k=rng.randint(0, 6)))), list)

"""With `redact` unset, credentials are masked on their way to a new party, and nowhere else."""

import json
import random
import string

import pytest

from tests.support.server import Reply
from tests.support.talk import assistant, checkpoint_of, prose, tool_step, turns, user


def noise(seed, length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(seed).choices(alphabet, k=length))


SECRET = "Zq8vT3mLx9Rk2Wp7"
TOKEN = "ghp_" + noise(0, 36)
KEY_BODY = "\n".join(noise(line, 64) for line in range(1, 26))
# Each is a text and the part of it that is secret.
SHAPES = {
    "github": (TOKEN, TOKEN[4:]),
    "openai": (f"sk-proj-{noise(30, 60)}", noise(30, 60)),
    "anthropic": (f'{{"key":"sk-ant-api03-{noise(31, 80)}"}}', noise(31, 80)),
    "aws id": (f"AKIA{noise(32, 16, string.ascii_uppercase)}", noise(32, 16, string.ascii_uppercase)),
    "aws secret": (f"aws_secret_access_key = {noise(33, 40)}", noise(33, 40)),
    "google": (f"?key=AIza{noise(34, 35)}", noise(34, 35)),
    "slack": (f"xoxb-1234567890-{noise(35, 24)}", noise(35, 24)),
    "stripe": (f"sk_live_{noise(36, 24)}", noise(36, 24)),
    "bearer": (f"Authorization: Bearer {noise(37, 32)}", noise(37, 32)),
    "jwt": (f"eyJ{noise(38, 20)}.eyJ{noise(39, 40)}.{noise(40, 43)}", noise(40, 43)),
    "url": ("postgres://app:p4ss@w0rd!x@db.internal/shop", "p4ss@w0rd!x"),
    "env": (f"export MISTRAL_API_KEY='{noise(41, 32)}'", noise(41, 32)),
    "after an escape": (json.dumps(f"line\n{TOKEN}"), TOKEN[4:]),
    "after chinese": (f"令牌是{TOKEN}。", TOKEN[4:]),
    "after a colour": (f"GH=\x1b[01;31m\x1b[K{TOKEN}\x1b[m", TOKEN[4:]),
    "after an escaped colour": (json.dumps(f"\x1b[32m{TOKEN}"), TOKEN[4:]),
    "in an encoded url": (f"next=%2Fx%3Ftoken%3D{TOKEN}", TOKEN[4:]),
    **{
        form: (form.replace("…", SECRET), SECRET)
        for form in (
            *("jdbc:postgresql://db/app?user=app&password=…", "postgres://u:…/x@h/db", r"postgres:\/\/u:…@h\/db"),
            *("https://a.blob.core.windows.net/c?sv=2020&sig=…", "Server=db;Pwd=…;", "//registry/:_authToken=…"),
            *("PGPASSWORD=… psql", "DB_PASS=…", "AZURE_OPENAI_KEY=…", "SECRET_KEY_BASE=…", 'X_API_KEY = "…"'),
            *('DB_PASSWORD="ab;…"', "SECRET_KEY='django-ab(c…'", "DB_PASSWORD='$…'", "POSTGRES_PASSWORD: …"),
            *('"SecretAccessKey": "…"', "aws_session_token = …", "authorization: bearer …", "x-api-key: …"),
        )
    },
    "private key": (f"-----BEGIN RSA PRIVATE KEY-----\n{KEY_BODY}\n-----END RSA PRIVATE KEY-----", KEY_BODY),
    "encrypted key": (
        f"-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0F\n\n{KEY_BODY}\n-----END",
        KEY_BODY,
    ),
    "numbered key": (
        "".join(f"{n:6}→{line}\n" for n, line in enumerate(["-----BEGIN PRIVATE KEY-----", *KEY_BODY.split()])),
        KEY_BODY,
    ),
}
ORDINARY = [
    "password = get_value()",
    "MAX_TOKEN=4096 API_KEY=$OPENAI_API_KEY SORT_KEY=created_at_desc",
    "http://localhost:8080/users/@me and ssh://git@example.com:22/repo",
    "the task-runner-for-long-background-jobs uses sk-learn-compatible-estimators",
    'if line == "-----BEGIN PRIVATE KEY-----": return parse(line)',
    "Bearer authentication_is_required_here",
    "http://localhost:8080/node_modules/@types/node and https://example.com:443/a?to=me@example.com",
    "password = hashlib.sha256digest(raw); api_key: settings.oauth2_client_key; secret=base64Secret",
    'cache_key = "9f86d081884c7d65" "key": "a1B2c3D4e5F6g7H8" max_tokens: 1234567890123',
    'API_KEY="${OPENAI_API_KEY}" TOKEN="$(cat /run/token)" OLDPWD=/home/dev/project2024',
]


def leaks(secret, text):
    return any(line[at : at + 8] in text for line in secret.split() for at in range(len(line) - 7))


def sent(server):
    assert server.summaries
    return "\n".join(request.text for request in server.summaries)


@pytest.mark.parametrize(("text", "secret"), SHAPES.values(), ids=SHAPES)
def test_credential_reaches_no_new_party(db, model, server, text, secret):
    session = db.session("s", context_window=8000, summary_model=model)
    session.extend([user(f"Ship with {text} now"), *tool_step("c", "bash", {"cmd": "cat .env"}, f"ship {text}")])
    session.extend(turns(12))
    session.compact()
    assert not leaks(secret, sent(server))
    assert not leaks(secret, db.sessions()[0].title)
    hits = [*db.search("ship"), *db.search(origin="user", limit=50)]
    assert {0, 2} <= {hit.seq for hit in hits}
    assert not leaks(secret, " ".join(hit.snippet for hit in hits))
    assert text in session.expand(seq=2).text


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_left_alone(db, text):
    db.session("s").append(user(f"{text} heron"))
    assert db.search("heron")[0].snippet == f"{text} heron"


def test_own_view_and_recall_stay_exact(db, model, server, run):
    rule = f"Push with {TOKEN} from here on."
    server.on_summary = lambda request: Reply(f"- Steps were taken.\nRULE #0 {rule.replace(TOKEN, '[redacted]')}")
    session = db.session("s", context_window=8000, summary_model=model)
    session.extend([user(rule), assistant("Fine."), *turns(12)])
    session.compact()
    assert checkpoint_of(session.context()).count("Push with") == 1
    assert rule in checkpoint_of(session.context())
    assert TOKEN in session.search("push")[0].snippet
    assert TOKEN in session.recall({"seq": 0})
    assert TOKEN in run("expand", "--session", "s", "--seq", 0).out
    assert TOKEN in run("export", "--session", "s").out
    assert TOKEN not in run("search", "push").out


def test_key_that_a_fold_or_a_sample_would_cut_is_masked_first(db, model, server):
    session = db.session("s", context_window=8000, summary_model=model)
    session.extend(tool_step("c", "bash", {}, f"{prose(0, 3000)}\n{SHAPES['private key'][0]}"))
    session.extend([user(f"{'x' * 70} https://me:{noise(50, 40)}@example.com"), *turns(8)] * 2)
    session.extend([user(f"{'y' * 70} https://me:{noise(50, 40)}@example.com"), assistant(prose(1, 900))] * 4)
    session.compact(focus=f"the use of {TOKEN}")
    assert not any(leaks(secret, sent(server)) for secret in (KEY_BODY, noise(50, 40), TOKEN[4:]))


def test_digest_and_adopted_summary_are_masked_when_a_model_reads_them(db, model, server):
    talk = turns(30)
    session = db.session("s", context_window=8000)
    session.sync(talk)
    session.sync([user(f"Here is a summary of the conversation to date: use {TOKEN}"), *talk[-4:]])
    session.extend([user(f"And {TOKEN} again."), *turns(12, start=40)])
    session.compact()
    assert TOKEN in checkpoint_of(session.context())
    db.session("s", context_window=8000, summary_model=model).compact(focus="tokens")
    assert "again" in sent(server)
    assert not leaks(TOKEN[4:], sent(server))


def test_redact_false_masks_nothing(db, model, server):
    session = db.session("s", context_window=8000, summary_model=model, redact=False)
    session.extend([user(f"Ship with {TOKEN}"), *turns(12)])
    session.compact()
    assert TOKEN in sent(server)
    assert TOKEN in db.sessions()[0].title
    assert TOKEN in db.search("ship")[0].snippet
    db.session("s")
    assert TOKEN not in db.sessions()[0].title + db.search("ship")[0].snippet

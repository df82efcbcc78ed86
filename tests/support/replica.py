"""One of several processes that share a session: `python -m tests.support.replica DB URL NAME`.

It calls each method named on its input, and answers with a line of JSON. NAME is the API key, by which a test tells
whose calls the model got.
"""

import json
import sys

import backscroll
from backscroll.engine import lease

WINDOW = 8000
LEASE_SECONDS = 2.0


def open_session(db, url, name, **settings):
    model = backscroll.OpenAIChatModel("summariser", base_url=url, api_key=name, context_window=8000)
    return db.session("s", context_window=WINDOW, summary_model=model, leaf_tokens=1000, **settings)


if __name__ == "__main__":
    lease.LEASE_SECONDS = LEASE_SECONDS
    with backscroll.connect(sys.argv[1]) as database:
        session = open_session(database, *sys.argv[2:], concurrency=2)
        print(json.dumps("ready"), flush=True)
        for line in sys.stdin:
            print(json.dumps(getattr(session, line.strip())(), default=vars), flush=True)

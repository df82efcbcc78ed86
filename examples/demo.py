"""Compact a long session and recall one fact from it, with no key and no network."""

import json
import tempfile
from pathlib import Path

from upgrade import upgrade_session

import backscroll

with tempfile.TemporaryDirectory() as folder, backscroll.connect(Path(folder) / "demo.db") as db:
    session = db.session("upgrade", context_window=16_000)
    session.extend(upgrade_session())
    report = session.compact()  # with no summary_model, a labelled digest stands in for the summary
    view = json.dumps(session.context())

    print(f"Tokens (estimated): {report.tokens_before:,} before, {report.tokens_after:,} after")
    print(f"The user's rule is still in the view: {'Never deploy on a Friday.' in view}")
    print(f"The ticket is still in the view: {'OPS-7731' in view}")

    hit = session.search("when does the certificate expire?", origin="tool")[0]
    line = next(line for line in session.expand(seq=hit.seq).text.splitlines() if "certificate" in line)
    print(f"Recalled from event #{hit.seq}: {line}")

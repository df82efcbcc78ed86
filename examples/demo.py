"""Compact a long session and recall one fact from it, with no key and no network."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import backscroll

SERVICES = ["billing", "search", "gateway", "mailer", "reports", "accounts", "uploads", "audit"]


def upgrade_session() -> Iterator[dict[str, Any]]:
    """An agent upgrades forty services. One build log holds a line that matters later."""
    yield {"role": "system", "content": "You are a careful release engineer."}
    yield {"role": "user", "content": "Upgrade every service to the new runtime. Never deploy on a Friday."}
    for number in range(40):
        service = f"{SERVICES[number % len(SERVICES)]}-{number // len(SERVICES) + 1}"
        log = [f"[{step:03}] compiled {service}/module_{step}.py in {step * 7 % 90 + 10} ms" for step in range(90)]
        if service == "mailer-2":
            log[47] = "warning: the signing certificate expires on 14 March; renew it under ticket OPS-7731"
        call = {"name": "bash", "arguments": json.dumps({"command": f"make upgrade SERVICE={service}"})}
        yield {"role": "assistant", "tool_calls": [{"id": service, "type": "function", "function": call}]}
        yield {"role": "tool", "tool_call_id": service, "content": "\n".join(log)}
        yield {"role": "assistant", "content": f"{service} is upgraded and its build passes."}
    yield {"role": "user", "content": "Didn't one of those builds mention a certificate?"}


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

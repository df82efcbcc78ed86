"""An invented agent session. Run this to print it as a JSON list of OpenAI chat messages."""

import json
from collections.abc import Iterator
from typing import Any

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


if __name__ == "__main__":
    print(json.dumps(list(upgrade_session()), indent=1))

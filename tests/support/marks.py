"""A summariser that says nothing useful, but names a rule and a lift which no cue word shows."""

import re

from tests.support.server import Reply

RULE, LIFT = "Deploys wait for Marta's nod.", "She has left the team."


def marking(request):
    events = re.findall(r'<event seq="(\d+)" origin="user">([^<]*)', request.text) if "RULE #" in request.text else []
    named = {"RULE": RULE, "LIFT": LIFT}
    lines = [f"{verb} #{seq} {said}" for seq, text in events for verb, said in named.items() if said in text]
    return Reply("\n".join(["The work went on.", *lines]))

"""A made-up session: an agent moves a shop's services to a new database, and is compacted along the way."""

import re

import backscroll
from backscroll.models.protocol import ModelReply
from tests.support.talk import assistant, prose, tool_step, user

SERVICES = """billing orders catalog search gateway mailer reports accounts uploads audit coupons reviews shipping
returns wishlist pricing stock loyalty invoices payouts fraud support exports webhooks""".split()  # noqa: SIM905
WARNING = "warning: the replica's certificate expires on 14 March; renew it under OPS-7731"


class Summariser:
    name, context_window = "scripted-summariser", 8000

    async def complete(self, request):
        done = [name for name in SERVICES if re.search(rf"\b{name}\b", request.prompt)]
        text = (
            f"Moved {', '.join(done)} to Postgres 17.\n"
            "Constraints: never drop a column in the release that stops using it.\n"
            "Verified work: each migration ran on staging, and its row counts match.\n"
            f"Notes: {prose(request.prompt, 200)}"  # long enough that summaries must be merged
        )
        read = len(request.system + request.prompt) // 3
        return ModelReply(text=text, input_tokens=read, output_tokens=len(text) // 4)


def migration(name):
    log = [f"copied {name}_rows batch {batch:03} in {batch * 37 % 90 + 10} ms" for batch in range(30 + len(name) ** 2)]
    if name == "mailer":
        log[7] = WARNING
    schema = "\n".join(f"    {name}_field_{n} = Column(Text)" for n in range(5 * len(name)))
    edit = {"path": f"{name}/settings.py", "text": f"{name.upper()}_DATABASE_URL = env('PG17_URL')"}
    return [
        user(f"Now move {name}."),
        *tool_step(f"read-{name}", "read_file", {"path": f"{name}/models.py"}, f"class {name.title()}Row:\n{schema}"),
        *tool_step(f"edit-{name}", "edit_file", edit, "saved"),
        *tool_step(f"run-{name}", "bash", {"command": f"make migrate SERVICE={name}"}, "\n".join(log)),
        assistant(f"{name.title()} runs on Postgres 17, and its row counts match."),
    ]


def write_story(path):
    with backscroll.connect(path) as db:
        settings = {"context_window": 16_000, "leaf_tokens": 2400}
        session = db.session("postgres-move", summary_model=Summariser(), **settings)
        session.append({"role": "system", "content": "You are a careful database engineer."})
        session.append(user("Move every service to Postgres 17. Never drop a column that is still read."))
        for number, name in enumerate(SERVICES, 1):
            session.extend(migration(name))
            if number in (7, 13, 19):
                session.compact()
            elif number == 23:
                db.session("postgres-move", **settings).compact()  # with no model, a digest

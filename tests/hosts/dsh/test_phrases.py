import re

from backscroll.errors import Failure
from backscroll.hosts.dsh.packaging import SOURCE

HOSTS = SOURCE.parents[1]
PHRASES = SOURCE / "page" / "phrases.js"


def test_every_code_has_its_chinese():
    known = set(re.findall(r'^  "(\w+\.\w+)":', PHRASES.read_text(encoding="utf-8"), re.MULTILINE))
    families = "|".join({code.partition(".")[0] for code in known})
    files = [
        *HOSTS.rglob("*.py"),
        *SOURCE.glob("host/*.js"),
        *HOSTS.glob("js/*.js"),
        *SOURCE.parents[2].glob("[rs]*/*.py"),
    ]
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    used = set(re.findall(rf'"((?:{families})\.\w+)"', source))
    assert "reply.goes_on" in used
    assert (used | {f"failure.{failure}" for failure in Failure}) - known == set()

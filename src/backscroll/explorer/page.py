"""The explorer as one self-contained page."""

import base64
import hashlib
import re
from importlib.resources import files

# The modules end up in one scope, so their top-level names must differ. What runs on loading comes last.
_MODULES = (
    "words", "dom", "api", "state", "address", "scroll", "widgets", "search", "pins", "fork", "dag", "timeline",
    "lists", "passage", "reader", "picker", "main",
)  # fmt: skip
_STYLES = ("base", "timeline", "lists", "reader")
_MODULE_SYNTAX = re.compile(r"^import [^;]{1,500};\n|^export ", re.MULTILINE)


def page_html() -> str:
    style = "".join(_read(f"{name}.css") for name in _STYLES)
    script = "".join(_MODULE_SYNTAX.sub("", _read(f"{name}.js")) for name in _MODULES)
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'"
    )
    return f"""<!doctype html>
<html>
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="same-origin">
<title>Backscroll</title>
<style>{style}</style>
</head>
<body><script type="module">{script}</script></body>
</html>
"""


def _read(name: str) -> str:
    return (files("backscroll.explorer") / "static" / name).read_text(encoding="utf-8")


def _hash(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"

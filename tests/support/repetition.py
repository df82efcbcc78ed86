"""The package's regular expressions, and repetitive text made from each one's own alphabet."""

import ast
import importlib
import random
import re
from pathlib import Path
from re import _parser
from typing import NamedTuple

import backscroll

_CHARACTERS = "aA1_- \n.:/\"'\\<=*!\t密“\u0301"
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w", "NOT_DIGIT": r"\D", "NOT_SPACE": r"\S", "NOT_WORD": r"\W"}


class Repetition(NamedTuple):
    start: str
    unit: str
    end: str = ""

    def text(self, chars):
        return self.start + self.unit * (chars // len(self.unit)) + self.end


def package_patterns():
    """By name: those that a module or a class holds, even inside a collection, and those written in a call."""
    found = {}
    root = Path(backscroll.__file__).parent
    for file in sorted(root.rglob("*.py")):
        code = file.read_text(encoding="utf-8")
        if not re.search(r"^\s*(?:import|from) re\b", code, re.MULTILINE):
            continue  # the frameworks take seconds to import
        module = importlib.import_module(".".join(file.relative_to(root.parent).with_suffix("").parts))
        for name, value in vars(module).items():
            if not name.startswith("__"):
                for at, pattern in enumerate(_patterns_in(value, module.__name__)):
                    found.setdefault(pattern, f"{module.__name__}.{name}" + f"[{at}]" * bool(at))
        held = {pattern.pattern for pattern in found}
        for node in ast.walk(ast.parse(code)):
            match node:
                case ast.Call(ast.Attribute(ast.Name("re"), function), [ast.Constant(source), *_]):
                    if function != "escape" and source not in held:
                        found[re.compile(source)] = f"{module.__name__}:{node.lineno}"
    return {name: pattern for pattern, name in found.items()}


def _patterns_in(value, module):
    if isinstance(value, re.Pattern):
        yield value
    elif isinstance(value, type) and value.__module__ == module:
        yield from _patterns_in(dict(vars(value)), None)
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _patterns_in(item, module)


def repetitions(pattern, most):
    """Near misses: the start of a match, then some stretch of it again and again, and never its end."""
    choose = random.Random(0)
    tree = _parser.parse(pattern.pattern, pattern.flags)
    short, long = {}, {}
    for _ in range(12):
        pieces = [piece for piece in _sample(tree, choose) if piece]
        for first in range(len(pieces)):
            for last in range(first + 1, len(pieces) + 1):
                start, unit = "".join(pieces[:first]), "".join(pieces[first:last])
                group = short if first == 0 or last == first + 1 else long
                group |= dict.fromkeys([Repetition(start, unit, "\0"), Repetition("", unit, "\0")])
    ordered = [*choose.sample(list(short), len(short)), *choose.sample(list(long), len(long))]
    return ordered[:most]


def _sample(tree, choose):
    """One way through a parsed pattern, as pieces of text."""
    literal = ""
    for operation, argument in tree:
        if operation.name == "LITERAL":
            literal += chr(argument)
            continue
        yield literal
        literal = ""
        match operation.name:
            case "BRANCH":
                yield from _sample(choose.choice(argument[1]), choose)
            case "SUBPATTERN" | "ASSERT":
                yield from _sample(argument[-1], choose)
            case "ATOMIC_GROUP":
                yield from _sample(argument, choose)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, _, body = argument
                if least or choose.random() < 0.7:
                    yield "".join(_sample(body, choose)) * max(least, 1)
            case "ANY" | "NOT_LITERAL":
                yield choose.choice(_CHARACTERS)
            case "IN":
                yield choose.choice(_members(argument))
            case "AT":
                yield choose.choice(["", "\n"])
    yield literal


def _members(items):
    members = []
    for operation, argument in items:
        match operation.name:
            case "LITERAL":
                members.append(chr(argument))
            case "RANGE":
                members += map(chr, argument)
            case "CATEGORY":
                members += re.findall(_CATEGORIES[argument.name.removeprefix("CATEGORY_")], _CHARACTERS)
    is_negated = items[0][0].name == "NEGATE"
    return [character for character in _CHARACTERS if character not in members] if is_negated else members

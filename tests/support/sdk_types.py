"""The item and block types of the installed SDKs, and an example of each that is made from its annotations."""

import collections.abc
import typing
from functools import cache

from typing_extensions import get_type_hints, is_typeddict

_WRAPPERS = (typing.Annotated, typing.Required, typing.NotRequired)
_LISTS = (list, collections.abc.Iterable, collections.abc.Sequence)


def members(union):
    if typing.get_origin(union) in _WRAPPERS:
        return members(typing.get_args(union)[0])
    return [one for each in typing.get_args(union) for one in members(each)] if typing.get_origin(union) else [union]


@cache
def fields_of(param):
    return get_type_hints(param, include_extras=True)


def by_type(*unions):
    """The TypedDicts of these unions, by the value of their "type"."""
    found = {}
    for param in filter(is_typeddict, (member for union in unions for member in members(union))):
        found.setdefault(example(fields_of(param)["type"]), []).append(param)
    return found


def example(annotation):
    """A value with the required fields only, and the first choice of each union."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if is_typeddict(annotation):
        hints = fields_of(annotation).items()
        return {name: example(hint) for name, hint in hints if _is_required(hint) or name == "type"}
    if origin is typing.Literal:
        return arguments[0]
    if origin in _LISTS:
        return [example(arguments[0])]
    if origin is dict or annotation is object:
        return {}
    return example(arguments[0]) if origin else {str: "x", bool: True, int: 1, float: 1.0}[annotation]


def fits(item, params):
    """Whether one of these TypedDicts has every required field of it filled, by a value of the right shape."""
    return any(_fits(item, param) for param in params)


def _fits(value, annotation):
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if is_typeddict(annotation):
        return isinstance(value, dict) and all(
            _fits(value[name], hint) if name in value else not _is_required(hint)
            for name, hint in fields_of(annotation).items()
        )
    if origin is typing.Literal:
        return value in arguments
    if origin in _LISTS:
        return isinstance(value, list) and all(_fits(item, arguments[0]) for item in value)
    if origin in _WRAPPERS:
        return _fits(value, arguments[0])
    if origin and origin is not dict:
        return any(_fits(value, choice) for choice in arguments)
    return isinstance(value, origin or annotation)


def _is_required(hint):
    return typing.get_origin(hint) is typing.Required

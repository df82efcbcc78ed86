"""Reading the arguments of a request."""

from backscroll.errors import InvalidInput
from backscroll.explorer.rows import Json
from backscroll.limits import SEQ_LIMIT


def number(request: Json, name: str, default: int | None = None) -> int:
    value = request.get(name, default)
    if type(value) is not int or not 0 <= value < SEQ_LIMIT:
        raise InvalidInput(f"`{name}` must be a whole number from 0 to {SEQ_LIMIT - 1:,}")
    return value


def string(request: Json, name: str, default: str | None = None) -> str:
    if not isinstance(value := request.get(name, default), str):
        raise InvalidInput(f"`{name}` must be text")
    return value

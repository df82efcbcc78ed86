"""What the sidecar says to a person: English, and a code by which the bundle's `phrases.js` finds the Chinese."""

from typing import Any, TypedDict

from backscroll.errors import BackscrollError, CompactionError, ContextTooSmall, InvalidInput, NotFound, StoreError

_KINDS = {InvalidInput: "invalid", NotFound: "not_found", StoreError: "store", ContextTooSmall: "too_small"}


class CodedText(TypedDict):
    code: str
    message: str
    values: dict[str, Any]


def phrase(code: str, message: str, **values: Any) -> CodedText:
    return {"code": code, "message": message, "values": values}


def phrase_of(error: BaseException) -> CodedText:
    message = str(error) or type(error).__name__
    if isinstance(error, BackscrollError) and error.wording:
        code, values = error.wording
        return phrase(code, message, **values)
    if isinstance(error, CompactionError):
        return phrase(f"failure.{error.code}", message)
    kind = next((name for kind, name in _KINDS.items() if isinstance(error, kind)), "unexpected")
    return phrase(f"error.{kind}", message)


def off(code: str, message: str, **values: Any) -> dict[str, Any]:
    """The answer that leaves the stock engine in charge. `message` follows "because"."""
    return {"off": message, "reason": phrase(code, message, **values)}

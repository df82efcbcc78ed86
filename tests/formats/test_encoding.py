import json

import pytest

from backscroll import limits
from backscroll.errors import InvalidInput
from backscroll.formats.encoding import encode_message


def nested(depth):
    message = {}
    for _ in range(depth - 1):
        message = {"in": message}
    return message


def test_encoding_is_compact_and_keeps_key_order():
    assert encode_message({"b": "你", "a": [1, None]}) == '{"b":"你","a":[1,null]}'.encode()


def test_awkward_characters_come_back_from_valid_utf8():
    message = {"\udc00": "\\\ud83d \0 \u2028 😀"}
    assert json.loads(encode_message(message).decode()) == message


@pytest.mark.parametrize("message", ["hi", [], {"a": b"x"}, {"a": [{1: 2}]}, {"a": float("inf")}])
def test_what_would_not_come_back_equal_is_refused(message):
    with pytest.raises(InvalidInput):
        encode_message(message)


def test_nesting_is_allowed_up_to_the_limit():
    encode_message(nested(limits.MAX_NESTING))
    cycle = {}
    cycle["a"] = cycle["b"] = cycle
    for message in (nested(limits.MAX_NESTING + 1), cycle):
        with pytest.raises(InvalidInput, match="nested deeper"):
            encode_message(message)

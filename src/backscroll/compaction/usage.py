"""What summary calls have cost."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Summary calls, failed ones too, and the tokens that the model reported for them."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
        )

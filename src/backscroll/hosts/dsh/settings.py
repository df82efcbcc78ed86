"""The plugin's settings: the engine's, and those that only a host needs."""

import re
from typing import Literal

from pydantic import PositiveFloat, PositiveInt, field_validator
from pydantic_core import PydanticCustomError

from backscroll.settings import Settings

_TOKEN_COUNTS = (
    "context_window",
    "max_output_tokens",
    "retain_tokens",
    "summary_window",
    "summary_tokens",
    "leaf_tokens",
)
_UNITS = {"K": 1000, "M": 1_000_000}
_WITH_UNIT = re.compile(r"(\d{1,9}(?:\.\d{1,6})?) ?([KM])")


class PluginSettings(Settings):
    enabled: bool = True
    mode: Literal["direct", "rescue"] = "rescue"
    automatic: bool = True
    excluded_presets: tuple[str, ...] = ()
    rotation: Literal["off", "auto"] = "off"
    rotation_mib: PositiveFloat = 20
    rotation_events: PositiveInt = 10_000
    python: str | None = None

    @field_validator(*_TOKEN_COUNTS, mode="before")
    @classmethod
    def _expand_unit(cls, value: object) -> object:
        """A count may be written as the host shows one: `128K`, `1.5M`."""
        if isinstance(value, str) and (match := _WITH_UNIT.fullmatch(value.upper())):
            return round(float(match[1]) * _UNITS[match[2]])
        return value

    @field_validator("summary_model")
    @classmethod
    def _check_summary_model(cls, name: str | None) -> str | None:
        if name and not all(name.partition("/")):
            raise PydanticCustomError(
                "no_provider", "write it as provider/model, such as deepseek-official/deepseek-flash"
            )
        return name

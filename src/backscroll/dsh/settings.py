"""The plugin's settings: the engine's, and those that only a host needs."""

from typing import Literal, Self

from pydantic import PositiveFloat, PositiveInt, model_validator

from backscroll.settings import Settings


class PluginSettings(Settings):
    enabled: bool = True
    mode: Literal["direct", "rescue"] = "rescue"
    automatic: bool = True
    excluded_presets: tuple[str, ...] = ()
    rotation: Literal["off", "auto"] = "off"
    rotation_mib: PositiveFloat = 20
    rotation_events: PositiveInt = 10_000
    python: str | None = None

    @model_validator(mode="after")
    def _check_summary_model(self) -> Self:
        if self.summary_model and not all(self.summary_model.partition("/")):
            raise ValueError("summary_model: write it as provider/model, such as deepseek-official/deepseek-flash")
        return self

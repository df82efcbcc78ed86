"""The one validated model behind the library's options, the config file, `--set` and the settings page."""

import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticCustomError

from backscroll.errors import InvalidInput

Ratio = Annotated[float, Field(gt=0, le=1)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]

DEFAULT_LEAF_TOKENS = 24_000
DEFAULT_SEMANTIC_MODEL = "minishlab/potion-multilingual-128M"
DEFAULT_GUIDANCE = (
    "Prefer facts to narration. Keep exact file paths, commands, identifiers, numbers and error messages. "
    "Say what was tried and failed, so that it is not tried again. Leave out pleasantries and routine output."
)

# What DSH's stock engine and other compaction plugins call our settings.
OLD_KEYS = {
    "auto": "automatic",
    "deferredRatio": "prepare_ratio",
    "leafChunkTokens": "leaf_tokens",
    "maxTokens": "summary_tokens",
    "modelPolicies": "model_policies",
    "modelPoliciesJson": "model_policies",
    "reasoningEffort": "reasoning_effort",
    "retainRatio": "retain_ratio",
    "retainTokens": "retain_tokens",
    "rotationEventLimit": "rotation_events",
    "rotationFileMiB": "rotation_mib",
    "rotationMode": "rotation",
    "summaryMaxTokens": "summary_tokens",
    "summaryRetries": "truncation_retries",
    "thresholdRatio": "threshold_ratio",
    **dict.fromkeys(
        ("summarizationProvider", "summarizationModel", "summaryModel", "provider", "model"), "summary_model"
    ),
}


def _names(value: object) -> object:
    """As they are typed after `--set` or on the settings page: between commas, which may be Chinese ones."""
    return re.findall(r"[^\s,，、]+", value) if isinstance(value, str) else value


class ModelPolicy(BaseModel):
    """Other settings for one exact model: every extra key is a setting."""

    model_config = ConfigDict(frozen=True, extra="allow")

    provider: str
    model: str


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=(), defer_build=True)

    context_window: PositiveInt | None = None
    max_output_tokens: NonNegativeInt | None = None
    threshold_ratio: Ratio = 0.8
    retain_ratio: Annotated[float, Field(ge=0, lt=1)] = 0.16
    retain_tokens: NonNegativeInt | None = None
    prepare_ratio: Ratio = 0.6
    max_media_bytes: PositiveInt = 16 * 2**20
    clearing: Literal["pressure", "early", "off"] = "pressure"
    working_tokens: Annotated[int, Field(ge=2000)] | None = None
    cache_seconds: Seconds | None = None
    cached_price: Annotated[float, Field(ge=0, le=1)] | None = None
    keep_tools: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()

    summary_model: str | None = None
    summary_window: PositiveInt | None = None
    summary_tokens: Annotated[int, Field(ge=32)] | None = None
    reasoning_effort: str | None = None
    guidance: Annotated[str, Field(max_length=8000)] = DEFAULT_GUIDANCE
    leaf_tokens: Annotated[int, Field(ge=100)] | Literal["auto"] | None = None
    concurrency: Annotated[int, Field(ge=1, le=32)] = 2
    request_timeout: Seconds = 240
    job_timeout: Seconds = 600
    transport_retries: Annotated[int, Field(ge=0, le=10)] = 2
    truncation_retries: Annotated[int, Field(ge=0, le=10)] = 2
    last_resort: bool = True
    redact: bool | None = None
    semantic: bool = False
    semantic_model: Annotated[str, Field(min_length=1)] = DEFAULT_SEMANTIC_MODEL

    model_policies: tuple[ModelPolicy, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.retain_tokens is None and self.retain_ratio >= self.threshold_ratio:
            raise PydanticCustomError(
                "retain_not_below_threshold", "retain_ratio must be below threshold_ratio, or every turn would compact"
            )
        for policy in self.model_policies:
            try:
                self._with(policy)
            except InvalidInput as error:
                raise ValueError(f"policy for {policy.provider}/{policy.model}: {error}") from None
        return self

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InvalidInput(explain(error)) from None

    @property
    def embedding_model(self) -> str | None:
        """The model that search goes by, if it goes by meaning."""
        return self.semantic_model if self.semantic else None

    def for_model(self, name: str | None) -> Self:
        """The settings in force for the working model `provider/model`."""
        matches = [policy for policy in self.model_policies if f"{policy.provider}/{policy.model}" == name]
        return self._with(matches[-1]) if matches else self

    def _with(self, policy: ModelPolicy) -> Self:
        return self.of({**self.model_dump(exclude={"model_policies"}), **(policy.model_extra or {})})


def problems(error: ValidationError) -> list[dict[str, Any]]:
    """What is wrong with each bad field. Values are left out: one might be a key."""
    found: dict[str, dict[str, Any]] = {}
    for problem in error.errors():
        field = str(problem["loc"][0]) if problem["loc"] else ""
        cause = "unknown name" if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden" and field in OLD_KEYS and error.title.endswith("Settings"):
            cause += f", use {OLD_KEYS[field]}"
        limit = next((value for value in problem.get("ctx", {}).values() if isinstance(value, int | float)), None)
        found.setdefault(field, {"field": field, "type": problem["type"], "limit": limit, "message": cause})
    return list(found.values())


def explain(error: ValidationError) -> str:
    return "; ".join(": ".join(filter(None, (one["field"], one["message"]))) for one in problems(error))


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `KEY=VALUE` pairs. A value is JSON where it can be, and text otherwise."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InvalidInput(f"--set takes KEY=VALUE, not {assignment!r}")
        try:
            values[key.strip()] = json.loads(value) if value else None
        except ValueError:
            values[key.strip()] = value
    return values


def read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidInput(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise InvalidInput(f"{path}: {error}") from None

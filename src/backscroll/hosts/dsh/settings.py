"""The DSH plugin's settings, and what its settings page is told before it saves them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pydantic import ConfigDict, PositiveFloat, PositiveInt, ValidationError, field_validator
from pydantic_core import PydanticCustomError

from backscroll import redaction
from backscroll.errors import InvalidInput
from backscroll.history.budget import most_reserve
from backscroll.hosts.core.contract import HostSettings
from backscroll.hosts.dsh.packaging import install_command
from backscroll.recall.semantic.loading import has_extra
from backscroll.settings import OLD_KEYS, problems

# DSH's prompt and tools alone take more. A smaller figure was meant in thousands.
_SMALLEST_WINDOW = 4000
_MOST_OUTPUT_SHARE = 0.5  # of a summary model's window; past it, a call could write more than it reads
_MODEL_KEYS = ("provider", "model")

Values = Mapping[str, Any]
Problem = dict[str, Any]


_TOKEN_COUNTS = (
    "context_window",
    "max_output_tokens",
    "retain_tokens",
    "working_tokens",
    "summary_window",
    "summary_tokens",
    "leaf_tokens",
)
_UNITS = {"K": 1000, "M": 1_000_000}
_WITH_UNIT = re.compile(r"(\d{1,9}(?:\.\d{1,6})?) ?([KM])")


class PluginSettings(HostSettings):
    mode: Literal["direct", "rescue"] = "rescue"
    excluded_presets: tuple[str, ...] = ()
    rotation: Literal["off", "auto"] = "off"
    rotation_mib: PositiveFloat = 20
    rotation_events: PositiveInt = 10_000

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


class _FiniteSettings(PluginSettings):
    model_config = ConfigDict(allow_inf_nan=False)


def check_settings(values: Values, models: Mapping[str, Values] | None = None) -> dict[str, Any]:
    """The defaults, and each problem's `field`, `type` and `limit`, which the page words in its own language.

    A problem in a policy also has the `policy`'s index and its `key`. Saving is stricter than loading, so
    that whatever an earlier version saved still loads. `models` has the `window` of each listed one.
    """
    shared = {name: value for name, value in values.items() if name != "model_policies"}
    models = models or {}
    found = list(_problems(shared, {}, models))
    policies = values.get("model_policies")
    if isinstance(policies, list) and all(isinstance(policy, dict) for policy in policies):
        for at, policy in enumerate(policies):
            for problem in _policy_problems(policy, shared, policies[:at], models):
                found.append({**problem, "field": "model_policies", "policy": at, "key": problem["field"]})
    try:
        PluginSettings.model_validate(values)
    except ValidationError as error:  # what would not load is never saved
        found = found or problems(error)
    return {"problems": found, "defaults": PluginSettings().model_dump(mode="json")}


def _policy_problems(
    policy: Values, shared: Values, earlier: list[Values], models: Mapping[str, Values]
) -> Iterator[Problem]:
    for key in _MODEL_KEYS:
        if not policy.get(key):
            yield _problem(key, "missing")
    if policy.get("model") and any(all(other.get(key) == policy.get(key) for key in _MODEL_KEYS) for other in earlier):
        yield _problem("model", "repeated_policy")
    own = {key: value for key, value in policy.items() if key not in _MODEL_KEYS}
    yield from _problems(own, shared, models, f"{policy.get('provider')}/{policy.get('model')}")


def _problems(own: Values, inherited: Values, models: Mapping[str, Values], model: str = "") -> Iterator[Problem]:
    """Those of the `own` values, which are for one working `model` or for all."""
    try:
        settings = _FiniteSettings.model_validate({**inherited, **own})
    except ValidationError as error:
        found = problems(error)
    else:
        found = [*_unusable(settings), *_too_large(settings, models, model)]
    for problem in found:
        if problem["type"] == "retain_not_below_threshold":
            yield from _share_problem(own, {**inherited, **own})
        elif problem["field"] in own:
            ours = OLD_KEYS.get(problem["field"])
            yield {**problem, "type": "old_key", "ours": ours} if ours else problem


def _share_problem(own: Values, values: Values) -> Iterator[Problem]:
    """The rule is about two values, so it goes on one that was given."""

    def in_force(name: str) -> Any:
        return values.get(name, PluginSettings.model_fields[name].default)

    if "threshold_ratio" in own:
        yield _problem("threshold_ratio", "not_above_retain", in_force("retain_ratio"))
    elif "retain_ratio" in own:
        limit = in_force("threshold_ratio")
        yield _problem("retain_ratio", "not_below_threshold", limit)


def _unusable(settings: PluginSettings) -> Iterator[Problem]:
    """Values that load, but with which Backscroll could not work."""
    if window := settings.context_window:
        if window < _SMALLEST_WINDOW:
            yield _problem("context_window", "small_window", _SMALLEST_WINDOW)
        elif (settings.max_output_tokens or 0) > (most := most_reserve(window)):
            yield _problem("max_output_tokens", "less_than_equal", most)
    if settings.redact:
        try:
            redaction.patterns()
        except InvalidInput:
            yield _problem("redact", "no_redact_extra")
    if settings.semantic and not has_extra():
        command = install_command("semantic")
        yield {
            **_problem("semantic", "no_semantic_extra"),
            "command": command,
        }


def _too_large(settings: PluginSettings, models: Mapping[str, Values], model: str) -> Iterator[Problem]:
    """Output caps that leave a model no room to read. Where any model may be meant, the largest one counts."""

    def window_of(name: str | None) -> int:
        listed = [models.get(name, {})] if name else models.values()
        return max((one.get("window") or 0 for one in listed), default=0)

    if not settings.context_window and (settings.max_output_tokens or 0) > (most := most_reserve(window_of(model))) > 0:
        yield _problem("max_output_tokens", "over_the_model", most)
    window = settings.summary_window or window_of(settings.summary_model or model)
    if (settings.summary_tokens or 0) > (most := int(window * _MOST_OUTPUT_SHARE)) > 0:
        yield _problem("summary_tokens", "over_the_model", most)


def _problem(field: str, code: str, limit: float | None = None) -> Problem:
    return {"field": field, "type": code, "limit": limit}

"""What the settings page is told before it saves.

Saving is stricter than loading, so that whatever an earlier version saved still loads.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ConfigDict, ValidationError

from backscroll import redaction
from backscroll.errors import InvalidInput
from backscroll.hosts.dsh.extras import install_command
from backscroll.hosts.dsh.settings import PluginSettings
from backscroll.recall.semantic.loading import has_extra
from backscroll.settings import OLD_KEYS, problems

# DSH's prompt and tools alone take more. A smaller figure was meant in thousands.
_SMALLEST_WINDOW = 4000
_MODEL_KEYS = ("provider", "model")

Values = Mapping[str, Any]
Problem = dict[str, Any]


class _FiniteSettings(PluginSettings):
    model_config = ConfigDict(allow_inf_nan=False)


def check_settings(values: Values) -> dict[str, Any]:
    """The defaults, and each problem's `field`, `type` and `limit`, which the page words in its own language.

    A problem in a policy also has the `policy`'s index and its `key`. Older bundles show `message`.
    """
    shared = {name: value for name, value in values.items() if name != "model_policies"}
    found = list(_problems(shared, inherited={}))
    policies = values.get("model_policies")
    if isinstance(policies, list) and all(isinstance(policy, dict) for policy in policies):
        for at, policy in enumerate(policies):
            for problem in _policy_problems(policy, shared, earlier=policies[:at]):
                found.append({**problem, "field": "model_policies", "policy": at, "key": problem["field"]})
    try:
        PluginSettings.model_validate(values)
    except ValidationError as error:  # what would not load is never saved
        found = found or problems(error)
    return {"problems": found, "defaults": PluginSettings().model_dump(mode="json")}


def _policy_problems(policy: Values, shared: Values, earlier: list[Values]) -> Iterator[Problem]:
    for key in _MODEL_KEYS:
        if not policy.get(key):
            yield _problem(key, "missing", f"a policy needs a {key}")
    if policy.get("model") and any(all(other.get(key) == policy.get(key) for key in _MODEL_KEYS) for other in earlier):
        yield _problem("model", "repeated_policy", "this model already has a policy")
    yield from _problems({key: value for key, value in policy.items() if key not in _MODEL_KEYS}, inherited=shared)


def _problems(own: Values, inherited: Values) -> Iterator[Problem]:
    """Those of the `own` values."""
    try:
        settings = _FiniteSettings.model_validate({**inherited, **own})
    except ValidationError as error:
        found = problems(error)
    else:
        found = list(_unusable(settings))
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
        yield _problem("threshold_ratio", "not_above_retain", "must be above retain_ratio", in_force("retain_ratio"))
    elif "retain_ratio" in own:
        limit = in_force("threshold_ratio")
        yield _problem("retain_ratio", "not_below_threshold", "must be below threshold_ratio", limit)


def _unusable(settings: PluginSettings) -> Iterator[Problem]:
    """Values that load, but with which Backscroll could not work."""
    if window := settings.context_window:
        if window < _SMALLEST_WINDOW:
            yield _problem("context_window", "small_window", "the window is too small", _SMALLEST_WINDOW)
        elif (settings.max_output_tokens or 0) >= window:
            yield _problem("max_output_tokens", "less_than", "the reserve must be below the window", window)
    if settings.redact:
        try:
            redaction.patterns()
        except InvalidInput as error:
            yield _problem("redact", "no_redact_extra", str(error))
    if settings.semantic and not has_extra():
        command = install_command("semantic")
        yield {
            **_problem("semantic", "no_semantic_extra", f"semantic needs its extra: run {command}"),
            "command": command,
        }


def _problem(field: str, code: str, message: str, limit: float | None = None) -> Problem:
    return {"field": field, "type": code, "limit": limit, "message": message}

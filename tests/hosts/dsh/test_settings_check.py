"""What is refused at saving, and that it still loads."""

import pytest

from backscroll.hosts.dsh.settings import PluginSettings, check_settings


def policy(**values):
    return {"provider": "p", "model": "m", **values}


def found(values):
    return [
        (one.get("policy"), one.get("key", one["field"]), one["type"]) for one in check_settings(values)["problems"]
    ]


@pytest.mark.parametrize(
    ("second", "key", "code"),
    [
        (policy(context_window=128), "context_window", "small_window"),
        (policy(context_window="8K", max_output_tokens=7999), "max_output_tokens", "less_than_equal"),
        (policy(model=""), "model", "missing"),
        (policy(provider=""), "provider", "missing"),
        (policy(model="first"), "model", "repeated_policy"),
    ],
)
def test_policy_that_an_earlier_version_saved_loads_but_is_not_saved_again(second, key, code):
    values = {"model_policies": [policy(model="first"), second]}
    assert len(PluginSettings.of(values).model_policies) == 2
    assert found(values) == [(1, key, code)]


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ({"retain_ratio": 0.9}, (None, "retain_ratio", "not_below_threshold")),
        ({"threshold_ratio": 0.1, "model_policies": [policy()]}, (None, "threshold_ratio", "not_above_retain")),
        ({"model_policies": [policy(threshold_ratio=0.1)]}, (0, "threshold_ratio", "not_above_retain")),
        ({"model_policies": [policy(retain_ratio="NaN")]}, (0, "retain_ratio", "finite_number")),
        ({"thresholdRatio": 0.7}, (None, "thresholdRatio", "old_key")),
        ({"summary_model": "flash"}, (None, "summary_model", "no_provider")),
        ({"model_policies": "all"}, (None, "model_policies", "tuple_type")),
    ],
)
def test_problem_is_reported_once_on_the_value_that_was_given(values, problem):
    assert found(values) == [problem]


@pytest.mark.parametrize(("text", "tokens"), [("128K", 128_000), ("32 k", 32_000), ("1.5M", 1_500_000)])
def test_token_count_may_have_a_unit(text, tokens):
    values = {"model_policies": [policy(context_window=text)]}
    assert not found(values)
    assert PluginSettings.of(values).for_model("p/m").context_window == tokens


def test_redaction_is_accepted_with_its_extra():
    assert not found({"redact": True})


def test_tools_to_keep_may_stand_between_chinese_commas():
    assert PluginSettings.of({"keep_tools": "plan，todo、ls, cat"}).keep_tools == ("plan", "todo", "ls", "cat")

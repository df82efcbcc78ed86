"""Parameters of which a run without --all takes only the first few."""

import pytest


def slow_after(count, values):
    values = list(values)
    return [*values[:count], *(pytest.param(value, marks=pytest.mark.slow) for value in values[count:])]

"""What a model's tokens cost, as the `genai-prices` package lists it."""

from contextlib import suppress
from functools import cache
from typing import NamedTuple

_SAMPLE = 1000  # tokens; few enough for a model's lowest tier
_CACHE_SECONDS = {"deepseek": 12 * 3600}  # it promises only "hours to days"


class Prices(NamedTuple):
    """Each token's price, as a share of an ordinary input token's. The defaults are Anthropic's."""

    cached: float = 0.1
    fresh: float = 1.25  # with its write to the cache
    output: float = 5
    cache_seconds: float = 300
    dollars: float | None = None  # for an ordinary input token, where the model is known


@cache
def prices_of(model: str, *, is_kept_an_hour: bool = False) -> Prices | None:
    """`model` may be provider/model. A gateway's or a host's own name for the provider is passed over."""
    if not model:
        return None
    from genai_prices import Usage, calc_price  # its table takes half a second to load

    provider, _, rest = model.partition("/")
    for name, provider_id in ((rest, provider), (model.rpartition("/")[2], None)):
        with suppress(LookupError):
            plain = calc_price(Usage(input_tokens=_SAMPLE), name, provider_id=provider_id)
            if not plain.total_price:
                return None
            written = {"cache_write_tokens": _SAMPLE, "cache_write_1h_tokens": _SAMPLE * is_kept_an_hour}
            usages = (
                Usage(input_tokens=_SAMPLE, cache_read_tokens=_SAMPLE),
                Usage(input_tokens=_SAMPLE, **written),
                Usage(output_tokens=_SAMPLE),
            )
            totals = (calc_price(usage, name, provider_id=provider_id).total_price for usage in usages)
            cached, fresh, output = (float(total / plain.total_price) for total in totals)
            seconds = _CACHE_SECONDS.get(plain.provider.id, 3600 if is_kept_an_hour else Prices().cache_seconds)
            return Prices(cached, fresh, output, seconds, float(plain.total_price) / _SAMPLE)
    return None

"""What a request costs, by the price lists that genai-prices ships."""

from genai_prices import Usage, calc_price

from runner.contract.providers import Provider
from runner.gateway.meter import Tokens
from runner.stop import JobFailure


def price(provider: Provider, model: str, tokens: Tokens) -> float | None:
    """Return the cost in dollars, or None when no list has the model."""
    usage = Usage(
        input_tokens=tokens.input + tokens.cache_read + tokens.cache_write,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
    )
    try:
        if provider.price_list:
            return float(calc_price(usage, model, provider_id=provider.price_list).total_price)
        return float(calc_price(usage, model, provider_api_url=provider.base_url).total_price)
    except LookupError:
        return None


def unpriced(provider: Provider, model: str) -> JobFailure | None:
    """Return why a dollar cap cannot be kept with this model, if so."""
    if price(provider, model, Tokens()) is not None:
        return None
    return JobFailure(
        "budget",
        f"The job has a dollar cap, but the price of {model} at {provider.name} is unknown. "
        "Choose another model, or cap the job with --budget-tokens alone.",
    )

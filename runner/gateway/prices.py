"""What a request costs: by the provider's entry, by its own word, or by the lists that genai-prices ships."""

from urllib.parse import urlsplit

from genai_prices import Usage, calc_price

from runner.contract.kind import Prices
from runner.contract.providers import Provider
from runner.gateway.meter import Tokens
from runner.gateway.usage import Bill
from runner.stop import JobFailure


def cost(provider: Provider, model: str, bill: Bill) -> float | None:
    """Return what a request for this model cost in dollars, or None when that is unknown."""
    # Others have a `cost` too, but not always in dollars.
    is_openrouter = provider.name == "openrouter" or urlsplit(provider.base_url).hostname == "openrouter.ai"
    if is_openrouter and bill.stated_usd is not None and provider.prices is None:
        return bill.stated_usd
    total = 0.0
    for other, tokens in bill.parts:
        usd = price(provider, str(other), tokens) if other else None
        if usd is None and (usd := price(provider, model, tokens)) is None:
            return None
        total += usd
    return total


def price(provider: Provider, model: str, tokens: Tokens) -> float | None:
    """Return the price in dollars, or None when neither the entry nor a list has one."""
    if provider.prices:
        return _by_entry(provider.prices, tokens)
    usage = Usage(
        input_tokens=tokens.input + tokens.cache_read + tokens.cache_write,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
        cache_write_1h_tokens=tokens.cache_write_1h,
        web_searches=tokens.searches,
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
        "Spawn it anew with `prices` in the provider's entry, with another model, or with --budget-tokens alone.",
        resumable=False,
    )


def _by_entry(prices: Prices, tokens: Tokens) -> float:
    read = prices.input if prices.cache_read is None else prices.cache_read
    write = prices.input if prices.cache_write is None else prices.cache_write
    write_1h = write if prices.cache_write_1h is None else prices.cache_write_1h
    plain = tokens.input * prices.input + tokens.output * prices.output + tokens.cache_read * read
    written = (tokens.cache_write - tokens.cache_write_1h) * write + tokens.cache_write_1h * write_1h
    return (plain + written) / 1e6 + tokens.searches * prices.searches / 1e3

"""A symbol's units, buckets and value pools, computed from the training days alone."""

import numpy as np

from pulsecheck_core.exchange.book import Records
from pulsecheck_core.exchange.state import ALL
from pulsecheck_core.market_data.tape import Ints, Kind, Tape
from pulsecheck_core.simulators.cgan.agent.layout import (
    COMMON_SIZES,
    POOL_SIZE,
    REFILL_POOLS,
    SIZE_COUNT,
    SYMBOL_STATS,
    WAIT_COUNT,
    WHOLE,
    Action,
    Head,
)
from pulsecheck_core.simulators.cgan.agent.slow_state import SHORT_WAIT
from pulsecheck_core.simulators.cgan.training_data import SymbolData

_QUEUE_ORDERS = 4  # A level of more mean sizes than this is a queue of orders, if the usual level is as large.
_MAX_QUEUE_OFFSET = 128  # One of OFFSET_EDGES.


def compute_symbol_stats(symbol: SymbolData) -> Records:
    """Return a SYMBOL_STATS record with all fields but the pools and the buckets of waits, which need the examples."""
    tapes, tick = symbol.segments, symbol.segments[-1].instrument.tick
    events = [tape.events for tape in tapes if tape.events is not None]
    sizes = np.concatenate([columns.size[(columns.kind != Kind.DELETE) & (columns.size > 0)] for columns in events])
    waits = np.concatenate([np.diff(tape.time) for tape in tapes])
    spreads = (
        np.concatenate([np.diff(tape.prices[:, 0, tape.compute_quoted_mask()], axis=0)[0] for tape in tapes]) // tick
    )
    symbol_stats = np.zeros(1, SYMBOL_STATS)
    symbol_stats["open_time"], symbol_stats["close_time"] = symbol.session
    symbol_stats["depth"], symbol_stats["tick"], symbol_stats["time_resolution"] = (
        tapes[0].depth,
        tick,
        max(1, np.gcd.reduce(waits)),
    )
    symbol_stats["allows_partial_depth"] = any((tape.sizes[:, -1] == 0).any() for tape in tapes)
    symbol_stats["max_refill_ticks"] = max(1, _compute_max_refill_distance(tapes) // tick)
    symbol_stats["mean_size"], symbol_stats["median_spread"] = sizes.mean(), max(1, np.median(spreads))
    kinds, sides, ids = (np.concatenate([getattr(own, n) for own in events]) for n in ("kind", "side", "order_id"))
    values, counts = np.unique_counts(np.concatenate([own.size[own.kind == Kind.ADD] for own in events]))
    common = values[np.argsort(-counts, stable=True)[:COMMON_SIZES]]
    symbol_stats["common_sizes"][0, : len(common)], symbol_stats["lot_size"] = common, common[:1].max(initial=1)
    symbol_stats["has_targets"], symbol_stats["has_partial_cancels"] = True, (kinds == Kind.CANCEL).mean() > 0.0005
    symbol_stats["max_queue_offset"] = _MAX_QUEUE_OFFSET
    is_replaced = (kinds[:-1] == Kind.DELETE) & (kinds[1:] == Kind.ADD) & (np.diff(sides) == 0)
    is_replaced &= np.diff(np.concatenate([tape.time for tape in tapes])) == 0
    is_amended = is_replaced & (ids[1:] == ids[:-1]) & (ids[1:] != 0)
    symbol_stats["amendment_share"] = is_amended.sum() / max(1, is_replaced.sum())
    level_sizes = np.concatenate([tape.sizes[..., :: 1 + len(tape) // 5000].ravel() for tape in tapes])
    symbol_stats["size_edges"] = _compute_size_edges(sizes)
    symbol_stats["level_edges"] = _compute_size_edges(level_sizes[level_sizes > 0])
    has_queues = np.median(level_sizes[level_sizes > 0]) > _QUEUE_ORDERS * sizes.mean()
    symbol_stats["max_revealed_order"] = _QUEUE_ORDERS * sizes.mean() if has_queues else ALL
    return symbol_stats


def fill_pools(symbol_stats: Records, contexts: Records, values: Ints) -> None:
    """Set the pools of `symbol_stats` from the `values` that the examples have in each bucket."""
    choices, waits, sizes = contexts["choices"], values[:, Head.WAIT], values[:, Head.SIZE]
    # The upper tail gets finer buckets: it holds most of the day's time.
    quantiles = [*np.linspace(0, 0.9, WAIT_COUNT - 7)[1:], 0.94, 0.97, 0.985, 0.994, 0.999]
    edges = _compute_edges(waits[waits > 0] if waits.any() else waits, [0, 1, SHORT_WAIT + 1], quantiles, WAIT_COUNT)
    symbol_stats["wait_edges"], symbol_stats["short_wait_count"] = edges, (edges <= SHORT_WAIT).sum()
    symbol_stats["wait_pools"] = _build_pools(waits, edges, waits)
    for action in Action:
        own = sizes[(choices[:, Head.SIZE] > WHOLE) & (choices[:, Head.KIND] // 2 == action)]
        symbol_stats["size_pools"][0, action] = _build_pools(own, symbol_stats["size_edges"][0], sizes)
    refills = values[:, Head.REFILL_SIZE]
    symbol_stats["size_pools"][0, REFILL_POOLS] = _build_pools(
        refills[choices[:, Head.REFILL_SIZE] > 0], symbol_stats["level_edges"][0], refills
    )
    new_levels = values[choices[:, Head.REFILL_OFFSET] >= 0]
    symbol_stats["refill_gaps"] = (
        _build_pool(np.clip(new_levels[:, Head.REFILL_OFFSET], 1, symbol_stats["max_refill_ticks"]))
        if len(new_levels)
        else 1
    )
    symbol_stats["refill_sizes"] = _build_pool(
        new_levels[:, Head.REFILL_SIZE] if len(new_levels) else values[:, Head.SIZE]
    )
    fills = values[choices[:, Head.KIND] // 2 == Action.EXECUTE, Head.SIZE]
    symbol_stats["max_fill_size"] = _build_pool(fills if len(fills) else values[:, Head.SIZE]).max()


def get_last_visible_level(tape: Tape) -> Ints:
    """Return the last visible level, indexed [price or size, side, row]."""
    last = np.maximum((tape.sizes > 0).sum(axis=1, keepdims=True), 1) - 1
    return np.array([np.take_along_axis(book, last, 1)[:, 0] for book in (tape.prices, tape.sizes)], np.int64)


def _compute_max_refill_distance(tapes: list[Tape]) -> int:
    """Return the 99.9th percentile of the last visible level's outward moves, in price units."""
    steps = [np.diff(get_last_visible_level(tape)[0][:, tape.compute_quoted_mask()]) * [[-1], [1]] for tape in tapes]
    outward = np.concatenate([moves[moves > 0] for moves in steps])
    return int(np.quantile(outward, 0.999)) if len(outward) else 0


def _compute_size_edges(sizes: Ints) -> Ints:
    """Return edges with a bucket for each of up to three common sizes. The upper tail gets finer buckets."""
    values, counts = np.unique_counts(sizes)
    common = values[np.argsort(-counts, stable=True)[: min(3, (counts > 0.03 * len(sizes)).sum())]]
    others = sizes[~np.isin(sizes, common)] if len(values) > 3 else sizes
    quantiles = [*np.linspace(0, 0.94, SIZE_COUNT - 3 - 2 * len(common))[1:], 0.98, 0.995]
    return _compute_edges(others, [1, *common, *(common + 1)], quantiles, SIZE_COUNT - 1)


def _compute_edges(values: Ints, fixed: list[int], quantiles: list[float], count: int) -> Ints:
    edges = np.union1d(fixed, np.quantile(values, quantiles, method="inverted_cdf")).astype(np.int64)
    return np.pad(edges, (0, count - len(edges)), constant_values=ALL)


def _build_pools(values: Ints, edges: Ints, fallback: Ints) -> Ints:
    """Return a pool for each bucket. An empty bucket uses `fallback`, or else the previous bucket's pool."""
    pools = np.full((len(edges), POOL_SIZE), edges[0])
    for bucket_index, (low, high) in enumerate(zip(edges, [*edges[1:], ALL], strict=True)):
        pools[bucket_index] = pools[max(bucket_index - 1, 0)]
        for source in (values, fallback):
            if len(inside := source[(source >= low) & (source < high)]):
                pools[bucket_index] = _build_pool(inside)
                break
    return pools


def _build_pool(values: Ints) -> Ints:
    """Return POOL_SIZE evenly spaced order statistics of `values`."""
    return np.sort(values)[((np.arange(POOL_SIZE) + 0.5) * len(values) / POOL_SIZE).astype(np.int64)]

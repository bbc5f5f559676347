"""The network's input features. Training and rollouts call the same function.

No feature holds a price or a direction: each side is described relative to itself. So swapping the two sides' features
mirrors the market exactly. A new feature goes at the end of its block, where `migration` expects it.
"""

from pulsecheck_core.exchange.book import Book, Record, get_level
from pulsecheck_core.exchange.lanes import lane_range
from pulsecheck_core.jit import inline
from pulsecheck_core.market_data.clock import MINUTE
from pulsecheck_core.simulators.cgan.agent.arithmetic import approximate_log2p1, approximate_signed_log
from pulsecheck_core.simulators.cgan.agent.flow_state import FLOW_RATES, FLOWS, PRICE_RATES, SIGN_RATES
from pulsecheck_core.simulators.cgan.agent.layout import COMMON_FEATURES, HIDDEN_LEVELS, LEVEL_COUNT, SIDE_FEATURES
from pulsecheck_core.simulators.cgan.agent.slow_state import Error

TIME_FEATURES = slice(19, 24)
"""The features of the time of day."""
DAY_FEATURE = 21
"""One of them, which falls throughout the day."""
_DAY_MINUTES = (4.0, 30.0, 120.0)


@inline
def compute_features(context: Record, flow_state: Record, slow: Record, symbol_stats: Record, book: Book) -> None:
    """Set the features of `context`. Both sides of the book must have orders."""
    context.last_side = flow_state.last_side
    _compute_common_features(context, flow_state, slow, symbol_stats, book)
    for side in range(2):
        _compute_side_features(context, flow_state, slow, symbol_stats, book, side)


@inline
def _compute_common_features(
    context: Record, flow_state: Record, slow: Record, symbol_stats: Record, book: Book
) -> None:
    out, means = context.features, flow_state.means
    spread = max(get_level(book, 1, 0).price - get_level(book, 0, 0).price, 0) / symbol_stats.tick
    elapsed_minutes = max(flow_state.time - symbol_stats.open_time, 0) / MINUTE
    remaining_minutes = max(symbol_stats.close_time - flow_state.time, 0) / MINUTE
    out[0], out[1] = approximate_log2p1(spread), spread < 1.5
    out[2], out[3] = approximate_log2p1(flow_state.waits[0] * 1e-3), approximate_log2p1(flow_state.waits[1] * 1e-3)
    out[4], out[5] = flow_state.waits[0] == 0, approximate_log2p1(flow_state.size * 8 / symbol_stats.mean_size)
    out[6] = approximate_log2p1(flow_state.rank)
    for scale in lane_range(3):
        out[7 + scale] = approximate_log2p1(means[0, scale])
        out[10 + scale] = means[1, scale]
        out[13 + scale] = approximate_log2p1(means[2, scale])
        out[16 + scale] = approximate_log2p1(means[3, scale] * 32 / symbol_stats.median_spread)
        out[19 + scale] = 1 / (1 + elapsed_minutes / _DAY_MINUTES[scale])
    out[22], out[23] = 1 / (1 + remaining_minutes / _DAY_MINUTES[0]), 1 / (1 + remaining_minutes / _DAY_MINUTES[1])
    out[24], out[25] = slow.errors[0, Error.SPREAD.value], approximate_log2p1(slow.burst_length)
    out[26], out[27] = approximate_log2p1(flow_state.run_length), flow_state.novelty[0]
    out[28] = flow_state.novelty[1]
    out[29] = flow_state.swept_size % symbol_stats.lot_size != 0 if flow_state.swept_size else False


@inline
def _compute_side_features(
    context: Record, flow_state: Record, slow: Record, symbol_stats: Record, book: Book, side: int
) -> None:
    out, start = context.features, COMMON_FEATURES + side * SIDE_FEATURES
    per_size, per_spread, per_tick = 8 / symbol_stats.mean_size, 8 / symbol_stats.median_spread, 1 / symbol_stats.tick
    visible_depth = min(book.depth[side], symbol_stats.depth)
    best, last = get_level(book, side, 0), get_level(book, side, visible_depth - 1)
    for rank in lane_range(LEVEL_COUNT):
        size = gap = age = 0.0
        if rank < visible_depth:
            level, ahead = get_level(book, side, rank), get_level(book, side, max(rank - 1, 0))
            size = approximate_log2p1(level.size * per_size)
            gap = approximate_log2p1(abs(level.price - ahead.price) * per_tick)
            age = _compute_log_age(flow_state.time, book.orders[level.newest].arrival_time)
        out[start + rank], out[start + LEVEL_COUNT + rank], out[start + 2 * LEVEL_COUNT + rank] = size, gap, age
    start += 3 * LEVEL_COUNT
    out[start] = approximate_log2p1(slow.totals[side] * per_size)
    out[start + 1] = approximate_log2p1(abs(last.price - best.price) * per_tick)
    out[start + 2] = approximate_log2p1(book.orders[best.oldest].size * per_size)
    out[start + 3] = best.oldest == best.newest
    out[start + 4] = _compute_log_age(flow_state.time, book.orders[best.oldest].arrival_time)
    out[start + 5] = min(visible_depth, HIDDEN_LEVELS)
    out[start + 6] = approximate_log2p1(flow_state.added[side] * per_size)
    out[start + 7] = approximate_log2p1(flow_state.cancelled[side] * per_size)
    out[start + 8] = _compute_log_age(flow_state.time, flow_state.traded_at[side])
    out[start + 9] = approximate_log2p1(flow_state.volumes[side, 0] * per_size)
    out[start + 10] = approximate_log2p1(flow_state.volumes[side, 1] * per_size)
    start += 11
    for scale in lane_range(len(PRICE_RATES)):
        out[start + scale] = approximate_signed_log(flow_state.moves[side, scale] * per_spread)
    start += len(PRICE_RATES)
    for flow in lane_range(FLOWS):
        out[start + flow] = flow_state.recent[0] == 2 * flow + side
        out[start + FLOWS + flow] = flow_state.recent[1] == 2 * flow + side
    start += 2 * FLOWS
    for index in lane_range(FLOWS * len(FLOW_RATES)):
        out[start + index] = approximate_log2p1(2 * flow_state.flows[side, index])
    start += FLOWS * len(FLOW_RATES)
    for scale in lane_range(len(SIGN_RATES)):
        out[start + scale] = flow_state.signs[scale] * (1 - 2 * side)
    start += len(SIGN_RATES)
    out[start], out[start + 1] = slow.errors[side, Error.SIZE.value], slow.errors[side, Error.WIDTH.value]
    out[start + 2] = visible_depth < symbol_stats.depth
    out[start + 3] = book.orders[best.oldest].size == symbol_stats.lot_size


@inline
def _compute_log_age(now: int, event_time: int) -> float:
    """Return about log2 of an order's age in microseconds. A revealed order has the maximum age."""
    return min(approximate_log2p1(max(now - event_time, 0) * 1e-3), 32.0)

"""The records shared by the compiled world agent and its network, and the meaning of each choice.

An event is a chain of choices, one for each `Head`, and each conditional on those before it. A head chooses either a
bucket of values, or one of a list of candidates that the current market allows. Each candidate has five tags, such as
the age of its order. The network scores every tag, and a candidate's logit is its own score plus its tags' scores.
"""

from enum import IntEnum
from itertools import accumulate

import numpy as np


class Head(IntEnum):
    """The choices, in the order in which they are made."""

    WAIT = 0
    KIND = 1  # 2 × action + side.
    POSITION = 2
    TARGET = 3  # Within the position: a recent price for an add, or an older order for a cancel.
    OFFSET = 4  # From the position, if there is no target.
    REPEAT = 5  # A recent size.
    SIZE = 6  # If none is repeated.
    REFILL = 7  # The level that becomes visible at the far end of the book, if the event removes one.
    REFILL_OFFSET = 8
    REFILL_SIZE = 9


class Action(IntEnum):
    """What an event does."""

    ADD = 0
    CANCEL = 1
    EXECUTE = 2
    HIDDEN = 3


class CandidateList(IntEnum):
    """The lists of candidates. The first four are the positions of each Action."""

    ADD = 0  # 2k opens a level just ahead of level k, or behind the last of a thin book; 2k + 1 joins level k.
    CANCEL = 1  # 3k is the newest order of level k, 3k + 1 the one before it, and 3k + 2 an older one.
    EXECUTE = 2  # The one candidate is the first order in the queue.
    HIDDEN = 3  # At the touch, at the mid, or elsewhere within the spread.
    PRICES = 4  # OTHER, and then the side's recent prices, the most recent first.
    ORDERS = 5  # OTHER, and then the level's older orders, the newest first.
    SIZES = 6  # OTHER, and then the recent sizes, the most recent first.
    REFILL = 7  # 3k is a new level ahead of the k-th hidden one; 3k + 1 is that level, and 3k + 2 it resized.


class Field(IntEnum):
    """The columns of a candidate."""

    IS_VALID = 0
    OFFSETS = 1  # How many offset buckets fit. With 0 there is no offset to choose.
    TAGS = 2  # The first of TAG_COUNT.


LEVEL_COUNT = 10
HIDDEN_LEVELS = 4
"""The number of levels beyond the visible depth that a refill chooses among."""
NO_REFILL = 3 * HIDDEN_LEVELS + 1
OTHER = 0
"""The TARGET or REPEAT that leaves the value to the next head."""
RECENT_PRICES, RECENT_SIZES = 13, 19
TARGET_ORDERS = 13
"""One less than an edge in OFFSET_EDGES, so the buckets from that edge on cover all further orders."""

WAIT_COUNT = 24
KIND_COUNT = 2 * len(Action)
OFFSET_EDGES = (1, 2, 3, 4, 5, 7, 10, 14, 20, 28, 40, 64, 128, 512, 2048, 16384, 2**40)
OFFSET_COUNT = len(OFFSET_EDGES) - 1
SIZE_COUNT = 18
WHOLE = 0
"""The size choice that takes all of the order. Choice k + 1 is bucket k."""
POOL_SIZE = 128
"""The number of values stored for each bucket."""
COMMON_SIZES = 11
REFILL_POOLS = len(Action)
"""The index in `size_pools` of the sizes of refills."""

TAG_COUNT, TAG_VALUES, LAST_TAG_VALUES = 5, 20, 16
TAG_TOKENS = (TAG_COUNT - 1) * TAG_VALUES + LAST_TAG_VALUES

HEAD_COUNT = len(Head)
LIST_HEADS = (*[Head.POSITION] * len(Action), Head.TARGET, Head.TARGET, Head.REPEAT, Head.REFILL)
LIST_LENGTHS = (
    *(2 * LEVEL_COUNT, 3 * LEVEL_COUNT, 1, 3),
    *(1 + RECENT_PRICES, 1 + TARGET_ORDERS, 1 + RECENT_SIZES, 1 + NO_REFILL),
)
CANDIDATE_HEADS = tuple(dict.fromkeys(LIST_HEADS))
_BUCKET_COUNTS = {
    Head.WAIT: WAIT_COUNT,
    Head.KIND: KIND_COUNT,
    Head.OFFSET: OFFSET_COUNT,
    Head.SIZE: SIZE_COUNT,
    Head.REFILL_OFFSET: OFFSET_COUNT,
    Head.REFILL_SIZE: SIZE_COUNT,
}
_LENGTHS = [[length for owner, length in zip(LIST_HEADS, LIST_LENGTHS, strict=True) if owner == head] for head in Head]
OPTION_COUNTS = tuple(_BUCKET_COUNTS.get(head) or max(_LENGTHS[head]) for head in Head)
"""The most options that each head has in one decision."""
MAX_OPTIONS = 32
CANDIDATE_ROWS = tuple(accumulate((max(lengths, default=0) for lengths in _LENGTHS), initial=0))
"""Each head's first row in a context's candidates."""
TOKEN_STARTS = tuple(
    accumulate((_BUCKET_COUNTS.get(head) or sum(_LENGTHS[head]) + TAG_TOKENS for head in Head), initial=0)
)
"""Each head's first row in the network's tables: one row per bucket or candidate, and then any rows for tag values."""
LIST_TOKENS = tuple(
    TOKEN_STARTS[head] + sum(LIST_LENGTHS[LIST_HEADS.index(head) : index]) for index, head in enumerate(LIST_HEADS)
)
"""The row in those tables of each list's first candidate."""

COMMON_FEATURES, SIDE_FEATURES = 30, 84
FEATURE_COUNT = COMMON_FEATURES + 2 * SIDE_FEATURES


class Feedback(IntEnum):
    """The options whose logits the slow state shifts. The first four are the kinds of each Action."""

    ADD = 0
    CANCEL = 1
    EXECUTE = 2
    HIDDEN = 3
    ADVANCE = 4  # An add at the best price, or ahead of it.
    RETREAT = 5  # A cancel at the best price.
    IMPROVE = 6  # An add ahead of the best price.
    OPEN = 7  # An add at any other new level, which fills a gap.
    SHORT_WAIT = 8  # Only the bid side's is used.


POSITION_FEEDBACK = np.zeros((len(Action), len(Feedback), MAX_OPTIONS), np.float32)
"""1 where a Feedback applies, by action and position."""
POSITION_FEEDBACK[Action.ADD, Feedback.ADVANCE, :2] = POSITION_FEEDBACK[Action.CANCEL, Feedback.RETREAT, :3] = 1
POSITION_FEEDBACK[Action.ADD, Feedback.IMPROVE, 0] = POSITION_FEEDBACK[Action.ADD, Feedback.OPEN, 2::2] = 1

CONTEXT = np.dtype(
    [
        ("features", np.float32, (FEATURE_COUNT,)),  # Those common to both sides, then the bid's, then the ask's.
        ("feedback", np.float32, (2, len(Feedback))),  # In logits, by side.
        ("draws", np.float32, (HEAD_COUNT,)),  # A uniform draw for each choice.
        ("choices", np.int32, (HEAD_COUNT,)),  # NONE where there was nothing to choose.
        ("masks", np.int32, (HEAD_COUNT,)),  # A bit for each option that a head may choose.
        ("last_side", np.int32),  # The side of the last event.
        ("symbol", np.int32),
        ("price", np.int64),  # The event's price, once OFFSET is chosen.
        ("order", np.int64),  # Likewise, the index of the order that it reduces, or NONE.
        ("newest_sequences", np.int64, (LEVEL_COUNT,)),  # Scratch: the sequence number of each level's newest order.
        ("candidates", np.uint8, (CANDIDATE_ROWS[-1], Field.TAGS + TAG_COUNT)),
    ],
    align=True,
)
"""One decision: the network's inputs and its choices."""

SYMBOL_STATS = np.dtype(
    [
        (name, np.int64)
        for name in (
            "open_time",
            "close_time",
            "depth",
            "tick",
            "time_resolution",
            "max_refill_ticks",
            "max_fill_size",
            "allows_partial_depth",
            "has_targets",
            "has_partial_cancels",  # If not, a cancel takes the whole of any order that was added.
            "max_queue_offset",  # The first offset of the last bucket of a cancel, which covers all older orders.
            "max_revealed_order",  # Where levels are queues, no one event takes a larger revealed level. Or else ALL.
            "lot_size",  # The most common size.
            "short_wait_count",  # The number of wait buckets that the clock does not stretch.
        )
    ]
    + [
        ("mean_size", np.float64),  # The mean size of an add.
        ("median_spread", np.float64),  # In ticks.
        ("amendment_share", np.float64),  # Of the adds at the time of a delete on their side: those that keep its id.
        ("common_sizes", np.int64, (COMMON_SIZES,)),  # The most common sizes of adds, padded with 0.
        ("wait_edges", np.int64, (WAIT_COUNT,)),  # The least value of each bucket.
        ("size_edges", np.int64, (SIZE_COUNT - 1,)),  # For an order.
        ("level_edges", np.int64, (SIZE_COUNT - 1,)),  # For a whole level.
        ("wait_pools", np.int64, (WAIT_COUNT, POOL_SIZE)),
        ("size_pools", np.int64, (REFILL_POOLS + 1, SIZE_COUNT - 1, POOL_SIZE)),
        ("refill_gaps", np.int64, (POOL_SIZE,)),  # In ticks, of levels that became visible for the first time.
        ("refill_sizes", np.int64, (POOL_SIZE,)),  # The sizes of those levels.
    ]
)
"""One symbol's units and buckets. `max_refill_ticks` bounds one outward move of the last visible level.

`allows_partial_depth` is whether history ever had a side with fewer levels than `depth`. If not, a run's book is always
refilled, since the network has not learned to leave that state. Without `has_targets`, TARGET and REPEAT are OTHER.
"""

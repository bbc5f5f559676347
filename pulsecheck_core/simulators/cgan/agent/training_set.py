"""The examples of a symbol's days, or of its runs, as the columns that the network trains on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pulsecheck_core.exchange.book import NONE, Records
from pulsecheck_core.market_data.tape import Ints, Tape
from pulsecheck_core.simulators.cgan.agent.examples import read_examples
from pulsecheck_core.simulators.cgan.agent.layout import (
    CANDIDATE_HEADS,
    CANDIDATE_ROWS,
    COMMON_FEATURES,
    KIND_COUNT,
    LIST_HEADS,
    LIST_TOKENS,
    OPTION_COUNTS,
    POSITION_FEEDBACK,
    SIDE_FEATURES,
    TAG_COUNT,
    TAG_TOKENS,
    TAG_VALUES,
    TOKEN_STARTS,
    WAIT_COUNT,
    Action,
    CandidateList,
    Feedback,
    Field,
    Head,
)
from pulsecheck_core.simulators.cgan.agent.slow_process import SlowFit, fit_slow_process
from pulsecheck_core.simulators.cgan.agent.symbol_stats import compute_symbol_stats, fill_pools
from pulsecheck_core.simulators.cgan.stored_names import Arrays
from pulsecheck_core.simulators.cgan.training_data import SymbolData

FEEDBACK_HEADS = Head.TARGET.value
"""The number of heads, from the first, whose logits have feedback."""
_MAX_FEEDBACK = 3  # In logits.
_SAMPLED_BLOCK = 512
"""Consecutive rows that are sampled together, so that the critic has windows."""


@dataclass(frozen=True, eq=False)
class SymbolEncoder:
    """Turns tapes of one symbol into examples."""

    index: int
    symbol_stats: Records
    slow_fit: SlowFit

    @classmethod
    def fit(cls, index: int, symbol: SymbolData, max_count: int, rng: np.random.Generator) -> tuple[Self, Arrays]:
        """Return the encoder of `symbol`, and about `max_count` of its examples at most."""
        encoder = cls(index, compute_symbol_stats(symbol), fit_slow_process(symbol))
        contexts, values = encoder._read_contexts(symbol.segments, max_count, rng)
        fill_pools(encoder.symbol_stats, contexts, values)
        return encoder, encoder._convert_contexts(contexts, values)

    def encode_tapes(self, tapes: list[Tape], max_count: int, rng: np.random.Generator) -> Arrays:
        """Return about `max_count` examples at most of `tapes`, which are continuous and start on two-sided books."""
        return self._convert_contexts(*self._read_contexts(tapes, max_count, rng))

    def _read_contexts(self, tapes: list[Tape], max_count: int, rng: np.random.Generator) -> tuple[Records, Ints]:
        fraction, parts = max_count / sum(map(len, tapes)), []
        for tape in tapes:
            selected = (rng.random(len(tape) // _SAMPLED_BLOCK + 1) < fraction).repeat(_SAMPLED_BLOCK)[: len(tape)]
            path = self.slow_fit.estimate_path(tape, rng)
            parts.append(read_examples(tape, self.symbol_stats, self.slow_fit.process, path, selected))
        contexts, values = (np.concatenate(own) if own[1:] else own[0] for own in zip(*parts, strict=True))
        # Where the feedback rules, as in a sparse opening book, the network would learn huge weights to oppose it.
        feedback = np.abs(contexts["feedback"]).max(axis=(1, 2))
        is_kept = feedback <= max(_MAX_FEEDBACK, np.quantile(feedback, 0.9))
        return contexts[is_kept], values[is_kept]

    def _convert_contexts(self, contexts: Records, values: Ints) -> Arrays:
        edges = self.symbol_stats["wait_edges"][0]
        contexts["choices"][:, Head.WAIT] = np.searchsorted(edges, values[:, Head.WAIT], "right") - 1
        return convert_contexts(contexts, self.index, int(self.symbol_stats["short_wait_count"][0]))


def convert_contexts(contexts: Records, symbol_index: int, short_wait_count: int) -> Arrays:
    """Return the columns of `contexts`, with the sides relative to that of the last event.

    `features`, `choices` and `masks` are as in a context. `feedback` has the logits of the options of FEEDBACK_HEADS.
    `candidates` is indexed [example, own token or tag, row], and counts from its head's first token. `tokens` has the
    tokens of the choices made, padded with the token count.
    """
    features, choices, masks = (contexts[name].copy() for name in ("features", "choices", "masks"))
    rows, last_side, (action, side) = np.arange(len(contexts)), contexts["last_side"], divmod(choices[:, Head.KIND], 2)
    by_side = features[:, COMMON_FEATURES:]
    by_side[last_side == 1] = np.roll(by_side[last_side == 1], SIDE_FEATURES, axis=1)
    choices[:, Head.KIND] ^= last_side
    kinds = masks[:, Head.KIND]
    masks[:, Head.KIND] = np.where(last_side, (kinds & 0x55) << 1 | (kinds & 0xAA) >> 1, kinds)

    feedback, all_feedback = (
        np.zeros((len(rows), sum(OPTION_COUNTS[:FEEDBACK_HEADS])), np.float32),
        contexts["feedback"],
    )
    waits, kinds, positions = np.split(feedback, [WAIT_COUNT, WAIT_COUNT + KIND_COUNT], axis=1)
    waits[:, :short_wait_count] = all_feedback[:, 0, Feedback.SHORT_WAIT, None]
    for other in range(2):
        kinds[:, other::2] = all_feedback[rows, last_side ^ other, : len(Action)]
    for action_index in Action:
        is_own = action == action_index
        positions[is_own] = (
            all_feedback[is_own, side[is_own]] @ POSITION_FEEDBACK[action_index, :, : positions.shape[1]]
        )

    candidates, tokens = np.empty((len(rows), 1 + TAG_COUNT, CANDIDATE_ROWS[-1]), np.uint8), []
    candidates[:, 1:] = contexts["candidates"][:, :, Field.TAGS :].transpose(0, 2, 1)
    lists = {Head.POSITION: action, Head.TARGET: CandidateList.PRICES + (action == Action.CANCEL)}
    for head in Head:
        chosen = choices[:, head, None]
        if head in CANDIDATE_HEADS:
            own = candidates[:, :, CANDIDATE_ROWS[head] : CANDIDATE_ROWS[head + 1]]
            starts = np.array(LIST_TOKENS)[:, None] - TOKEN_STARTS[head] + np.arange(OPTION_COUNTS[head])
            own[:, 0] = starts.astype(np.uint8)[lists.get(head, LIST_HEADS.index(head))]
            first_tag = TOKEN_STARTS[head + 1] - TOKEN_STARTS[head] - TAG_TOKENS
            own[:, 1:] += (first_tag + TAG_VALUES * np.arange(TAG_COUNT, dtype=np.uint8))[:, None]
            chosen = own[rows, :, chosen[:, 0]]
        tokens.append(np.where(choices[:, head, None] == NONE, TOKEN_STARTS[-1], chosen + np.int16(TOKEN_STARTS[head])))
    return {
        "features": features,
        "choices": choices.astype(np.int8),
        "masks": masks,
        "feedback": feedback,
        "candidates": candidates,
        "tokens": np.concatenate(tokens, axis=1, dtype=np.int16),
        "symbol": np.full(len(rows), symbol_index),
    }

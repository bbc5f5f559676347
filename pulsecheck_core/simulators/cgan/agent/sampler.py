"""The generator's step in simulation, on either device. `network.Generator` is the same network, for training.

Each loop over the runs is one pass over a block of weights, which on a CPU then stays in the L1 cache.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from pulsecheck_core.exchange.batch import STATE_FIELDS, World, get_exchange
from pulsecheck_core.exchange.book import NONE, Book, Record, Records
from pulsecheck_core.exchange.capacity import allocate_aligned, create_aligned_dtype
from pulsecheck_core.exchange.lanes import (
    Float32s,
    accumulate,
    accumulate_sparse,
    is_first_lane,
    lane_range,
    multiply_add,
    sync_lanes,
)
from pulsecheck_core.exchange.loop import NOT_A_NUMBER, RUNNING
from pulsecheck_core.exchange.state import Exchange
from pulsecheck_core.jit import inline, to_int64
from pulsecheck_core.simulators.cgan.agent.actions import decode_position
from pulsecheck_core.simulators.cgan.agent.flow_state import FLOW_STATE
from pulsecheck_core.simulators.cgan.agent.layout import (
    CANDIDATE_HEADS,
    CANDIDATE_ROWS,
    COMMON_FEATURES,
    CONTEXT,
    FEATURE_COUNT,
    HEAD_COUNT,
    KIND_COUNT,
    LIST_HEADS,
    LIST_LENGTHS,
    LIST_TOKENS,
    MAX_OPTIONS,
    OPTION_COUNTS,
    POSITION_FEEDBACK,
    SIDE_FEATURES,
    SYMBOL_STATS,
    TAG_COUNT,
    TAG_TOKENS,
    TAG_VALUES,
    TOKEN_STARTS,
    WAIT_COUNT,
    CandidateList,
    Feedback,
    Field,
    Head,
)
from pulsecheck_core.simulators.cgan.agent.options import get_list_index, set_options
from pulsecheck_core.simulators.cgan.agent.slow_state import SLOW_PROCESS, SLOW_STATE
from pulsecheck_core.simulators.cgan.scheduling import SCHEDULER
from pulsecheck_core.simulators.cgan.stored_names import Arrays

STREAM_COUNT = 3

_CENTRE, _SCALE, _LOW, _HIGH = range(4)
_UNIT_BLOCK = 64  # The width is padded to a multiple of this with units that are always zero.
_CANDIDATE_SCORES = MAX_OPTIONS + TAG_TOKENS  # Of a list's candidates, and from MAX_OPTIONS on, of the tags.
_MASKED_LOGIT = np.float32(-1e30)
_ZERO, _LOG2_E = np.float32(0), np.float32(math.log2(math.e))
_EXP2_COEFFICIENTS = tuple(map(np.float32, (1.8775767e-3, 8.9893397e-3, 5.5826318e-2, 0.24015361, 0.69315308, 1)))
_BITS = (1 << np.arange(MAX_OPTIONS)).astype(np.int32)
_WEIGHT_BITS = 30
_LEAST_POWER = np.float32(-_WEIGHT_BITS - 2)


@cache
def get_dtypes(width: int) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """Return the dtypes of a run's state and of the parameters, for a generator with `width` units a layer."""
    width = math.ceil(width / _UNIT_BLOCK) * _UNIT_BLOCK
    state = [
        ("hidden", np.float32, (width,)),  # The first layer.
        ("output", np.float32, (width,)),  # The second, plus the embeddings of the choices made so far.
        ("active", np.float32, (width,)),  # The same, rectified.
        ("candidate_scores", np.float32, (_CANDIDATE_SCORES,)),
        ("logits", np.float32, (MAX_OPTIONS,)),
        ("weights", np.int32, (MAX_OPTIONS,)),
        ("inputs", np.float32, (FEATURE_COUNT,)),  # The normalised features.
        ("context", CONTEXT),
        ("flow_state", FLOW_STATE),
        ("slow", SLOW_STATE),
        ("scheduler", SCHEDULER),
        ("streams", np.uint64, (STREAM_COUNT,)),
        ("draws", np.float64, (HEAD_COUNT,)),  # For the value within each bucket.
    ]
    parameters = [
        ("first", np.float32, (2, FEATURE_COUNT, width)),  # Indexed [stage, input, unit].
        ("first_bias", np.float32, (2, width)),
        ("second", np.float32, (2, width, width)),
        ("second_bias", np.float32, (2, width)),
        ("embeddings", np.float32, (TOKEN_STARTS[-1], width)),
        # Indexed [head, unit or bias, choice]. POSITION has candidates, so its row holds KIND with the sides swapped.
        ("head_scorers", np.float32, (HEAD_COUNT, width + 1, MAX_OPTIONS)),
        ("candidate_scorers", np.float32, (len(CandidateList), width + 1, _CANDIDATE_SCORES)),
        ("norms", np.float32, (4, FEATURE_COUNT)),  # Each feature's centre, scale, and range in training.
        ("symbol_stats", SYMBOL_STATS),
        ("process", SLOW_PROCESS),
    ]
    return create_aligned_dtype([*state, *STATE_FIELDS]), create_aligned_dtype(parameters)


def create_parameters(weights: Arrays, symbol_index: int, symbol_stats: Records, process: Records) -> Records:
    """Return one record of `symbol_stats`, `process` and `weights`, which has the stored names, for `symbol_index`."""
    width = weights["second"].shape[-1]
    records = allocate_aligned(1, get_dtypes(width)[1])
    parameters = records[0]
    records["symbol_stats"], records["process"] = symbol_stats, process
    trunk = weights | {"first_bias": weights["first_bias"] + weights["symbols"][symbol_index]}
    for name in ("norms", "first", "first_bias", "second", "second_bias", "embeddings"):
        parameters[name][tuple(map(slice, trunk[name].shape))] = trunk[name]

    def copy_scorers(destination: Float32s, tokens: Any) -> None:
        destination[:width, : len(tokens)] = weights["scorers"][tokens].T
        destination[-1, : len(tokens)] = weights["biases"][symbol_index, tokens]

    for head in set(Head) - {*CANDIDATE_HEADS}:
        copy_scorers(parameters["head_scorers"][head], TOKEN_STARTS[head] + np.arange(OPTION_COUNTS[head]))
    copy_scorers(parameters["head_scorers"][Head.KIND + 1], TOKEN_STARTS[Head.KIND] + (np.arange(KIND_COUNT) ^ 1))
    for index, scorers in enumerate(parameters["candidate_scorers"]):
        copy_scorers(scorers, LIST_TOKENS[index] + np.arange(LIST_LENGTHS[index]))
        copy_scorers(scorers[:, MAX_OPTIONS:], TOKEN_STARTS[LIST_HEADS[index] + 1] + np.arange(-TAG_TOKENS, 0))
    return records


@inline
def sample_choices(exchanges: Exchange, world: World) -> None:
    """Make the choices of each running run, from the features and draws in its context."""
    for head in range(HEAD_COUNT):
        if head == Head.WAIT or head == Head.POSITION:
            _evaluate_trunk(world, int(head == Head.POSITION))
        for run_index in range(len(world.states)):
            state = world.states[run_index]
            if state.result == RUNNING:
                book = get_exchange(exchanges, run_index).book
                _choose_head(state, world.parameters[state.parameter_index], book, head)


@inline
def normalise_features(state: Record, parameters: Record) -> None:
    """Set the state's inputs from its context's features. Both sides have the same norms."""
    features, norms = state.context.features, parameters.norms
    for index in lane_range(FEATURE_COUNT):
        clipped = min(max(features[index], norms[_LOW, index]), norms[_HIGH, index])
        state.inputs[index] = (clipped - norms[_CENTRE, index]) * norms[_SCALE, index]
    sync_lanes()


@inline
def _evaluate_trunk(world: World, stage: int) -> None:
    """Evaluate two layers. Stage 0 sees the market from the last event's side, and stage 1 from the side chosen."""
    for run_index in range(len(world.states)):
        state = world.states[run_index]
        if state.result == RUNNING:
            _start_first_layer(state, world.parameters[state.parameter_index], stage)
    for block in range(2):  # That side's features, and then the other's.
        for run_index in range(len(world.states)):
            state = world.states[run_index]
            if state.result == RUNNING:
                side = state.context.choices[Head.KIND.value] & 1 if stage else state.context.last_side
                row, start = COMMON_FEATURES + block * SIDE_FEATURES, COMMON_FEATURES + (side ^ block) * SIDE_FEATURES
                weights = world.parameters[state.parameter_index].first[stage]
                accumulate(state.hidden, state.inputs, start, weights, row, SIDE_FEATURES)
                sync_lanes()
    for run_index in range(len(world.states)):
        state = world.states[run_index]
        if state.result == RUNNING:
            _evaluate_second_layer(state, world.parameters[state.parameter_index], stage)


@inline
def _start_first_layer(state: Record, parameters: Record, stage: int) -> None:
    """Sum the bias, in stage 1 the embeddings of the wait and the kind, and the features common to both sides."""
    choices, embeddings = state.context.choices, parameters.embeddings
    for unit in lane_range(len(state.hidden)):
        state.hidden[unit] = parameters.first_bias[stage, unit]
    if stage:
        wait, kind = choices[Head.WAIT.value], WAIT_COUNT + (choices[Head.KIND.value] ^ state.context.last_side)
        for unit in lane_range(len(state.hidden)):
            state.hidden[unit] += embeddings[wait, unit] + embeddings[kind, unit]
    sync_lanes()
    accumulate(state.hidden, state.inputs, 0, parameters.first[stage], 0, COMMON_FEATURES)
    sync_lanes()


@inline
def _evaluate_second_layer(state: Record, parameters: Record, stage: int) -> None:
    for unit in lane_range(len(state.hidden)):
        state.hidden[unit] = hidden = _rectify(state.hidden[unit])
        state.output[unit] = hidden + parameters.second_bias[stage, unit]
    sync_lanes()
    accumulate_sparse(state.output, state.hidden, 0, parameters.second[stage], 0, len(state.hidden))
    sync_lanes()
    for unit in lane_range(len(state.hidden)):
        state.active[unit] = _rectify(state.output[unit])
    sync_lanes()


@inline
def _choose_head(state: Record, parameters: Record, book: Book, head: int) -> None:
    """Make one choice, or NONE where there is nothing to choose, and add its embedding to the output."""
    context, symbol_stats = state.context, parameters.symbol_stats
    if head == Head.REPEAT:
        decode_position(context, state.flow_state, symbol_stats, book, state.draws[Head.OFFSET.value])
        sync_lanes()
    mask, choice = set_options(context, state.flow_state, symbol_stats, book, head), NONE
    list_index = get_list_index(head, context.choices[Head.KIND.value] >> 1)
    candidates = context.candidates[CANDIDATE_ROWS[head] : CANDIDATE_ROWS[head + 1]]
    if mask & mask - 1:
        if list_index == NONE:
            _score_buckets(state, parameters.head_scorers[head + context.last_side * (head == Head.KIND)])
        else:
            _score_candidates(state, parameters.candidate_scorers[list_index], candidates, mask)
        _apply_feedback(state, symbol_stats, head, mask)
        choice = _sample_index(state, _count_bits(mask), context.draws[head])
        if choice == NONE:
            state.result = NOT_A_NUMBER
    elif mask:
        choice = _count_bits(mask) - 1
    sync_lanes()
    if is_first_lane():
        context.choices[head], context.masks[head] = choice, mask
    if choice != NONE and head != Head.KIND and head != Head.REFILL_SIZE:
        first_token = TOKEN_STARTS[head] if list_index == NONE else LIST_TOKENS[list_index]
        _add_embedding(state, parameters.embeddings[first_token + choice])
        if list_index != NONE:
            for tag in range(TAG_COUNT):
                token = tag * TAG_VALUES + to_int64(candidates[choice, Field.TAGS.value + tag])
                _add_embedding(state, parameters.embeddings[TOKEN_STARTS[head + 1] - TAG_TOKENS + token])
        for unit in lane_range(len(state.output)):
            state.active[unit] = _rectify(state.output[unit])
    sync_lanes()


@inline
def _count_bits(mask: int) -> int:
    """Return the bit length of the positive `mask`, from the exponent of a float."""
    return int((np.float64(mask).view(np.int64) >> 52) - 1022)


@inline
def _score_buckets(state: Record, scorers: Float32s) -> None:
    for index in lane_range(MAX_OPTIONS):
        state.logits[index] = scorers[len(state.active), index]
    sync_lanes()
    accumulate_sparse(state.logits, state.active, 0, scorers, 0, len(state.active))
    sync_lanes()


@inline
def _score_candidates(state: Record, scorers: Float32s, candidates: Any, mask: int) -> None:
    """Set the logits of the `candidates` in `mask`. Each is its own score plus its tags' scores."""
    scores = state.candidate_scores
    for index in lane_range(_CANDIDATE_SCORES):
        scores[index] = scorers[len(state.active), index]
    sync_lanes()
    accumulate_sparse(state.candidate_scores, state.active, 0, scorers, 0, len(state.active))
    sync_lanes()
    for index in lane_range(len(candidates)):
        if mask >> index & 1:
            logit = scores[index]
            for tag in range(TAG_COUNT):
                logit += scores[MAX_OPTIONS + tag * TAG_VALUES + to_int64(candidates[index, Field.TAGS.value + tag])]
            state.logits[index] = logit
    sync_lanes()


@inline
def _apply_feedback(state: Record, symbol_stats: Record, head: int, mask: int) -> None:
    """Add the slow state's feedback to the logits of `head`, and mask those that are not in `mask`."""
    logits, feedback, kind = state.logits, state.context.feedback, state.context.choices[Head.KIND.value]
    if head == Head.WAIT:
        for index in lane_range(symbol_stats.short_wait_count):
            logits[index] += feedback[0, Feedback.SHORT_WAIT.value]
    elif head == Head.KIND:
        for index in lane_range(KIND_COUNT):
            logits[index] += feedback[index & 1, index >> 1]
    elif head == Head.POSITION:
        for source in range(Feedback.ADVANCE.value, Feedback.SHORT_WAIT.value):
            for index in lane_range(MAX_OPTIONS):
                logits[index] += POSITION_FEEDBACK[kind >> 1, source, index] * feedback[kind & 1, source]
    for index in lane_range(MAX_OPTIONS):
        logits[index] = logits[index] if np.int32(mask) & _BITS[index] else _MASKED_LOGIT


@inline
def _add_embedding(state: Record, embedding: Float32s) -> None:
    for unit in lane_range(len(state.output)):
        state.output[unit] += embedding[unit]


@inline
def _rectify(value: np.float32) -> np.float32:
    """Return max(value, 0), or NaN for NaN."""
    return _ZERO if value <= _ZERO else value


@inline
def _sample_index(state: Record, count: int, draw: float) -> int:
    """Return the index at quantile `draw` of the softmax of the first `count` logits, or NONE if one is not finite.

    The weights are integers, so their sums do not depend on the order of addition.
    """
    logits, weights, peak = state.logits, state.weights, _MASKED_LOGIT
    sync_lanes()
    for index in range(count):
        peak = logits[index] if logits[index] > peak else peak
    for index in lane_range(MAX_OPTIONS):
        weights[index] = _compute_weight(logits[index] - peak)
    sync_lanes()
    total, any_bits = 0, 0
    for index in range(MAX_OPTIONS):
        total, any_bits = total + weights[index], any_bits | weights[index]
    if any_bits < 0:
        return NONE
    remaining, chosen = min(int(np.float64(draw) * total), total - 1), 0
    for index in range(count):
        remaining -= weights[index]
        chosen += remaining >= 0
    return chosen


@inline
def _compute_weight(exponent: np.float32) -> np.int32:
    """Return exp(`exponent`) × 2^_WEIGHT_BITS rounded down, for `exponent` ≤ 0; or −1 for NaN.

    The polynomial is within 2e-7 of 2^x on [0, 1]. The devices' own exponentials differ in their last bits.
    """
    power = exponent * _LOG2_E
    power = power if power > _LEAST_POWER else _LEAST_POWER
    whole = np.int32(np.int32(power) - 1)
    value = _EXP2_COEFFICIENTS[0]
    for coefficient in _EXP2_COEFFICIENTS[1:]:
        value = multiply_add(value, power - np.float32(whole), coefficient)
    scale = np.int32((whole + 127 + _WEIGHT_BITS) << 23).view(np.float32)
    return np.int32(value * scale) if exponent == exponent else np.int32(-1)

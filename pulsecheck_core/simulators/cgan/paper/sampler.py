"""The step of `cgan-paper`'s generator in simulation, on either device. `network.Generator` is for training."""

import math

import numpy as np

from pulsecheck_core.exchange.batch import STATE_FIELDS
from pulsecheck_core.exchange.book import Record, Records
from pulsecheck_core.exchange.capacity import allocate_aligned, create_aligned_dtype
from pulsecheck_core.exchange.lanes import accumulate, lane_range, multiply_add, sync_lanes
from pulsecheck_core.jit import inline
from pulsecheck_core.simulators.cgan.paper.orders import (
    FEATURE_COUNT,
    LAST_ORDER,
    NOISE_SIZE,
    OUTPUT_COUNT,
    SCALES,
    WINDOW,
)
from pulsecheck_core.simulators.cgan.scheduling import SCHEDULER
from pulsecheck_core.simulators.cgan.stored_names import Arrays

UNITS = 32
CHANNELS, LENGTH = 16, 8
LEAK = 0.2
_WIDTH = CHANNELS * LENGTH  # Also that of the LSTM's four gates, so that all the layers stack.
_LAYERS = 5
_HALF = np.float32(0.5)

STATE = create_aligned_dtype(
    [
        ("inputs", np.float32, (_WIDTH,)),
        ("output", np.float32, (_WIDTH,)),
        ("cell", np.float32, (UNITS,)),
        ("window", np.float32, (WINDOW, FEATURE_COUNT)),  # A ring buffer of scaled orders.
        ("noise", np.float32, (NOISE_SIZE,)),
        ("choices", np.float32, (OUTPUT_COUNT,)),
        ("newest_index", np.int64),  # In the window.
        ("touch", np.int64, (2, 2)),  # The best quotes, indexed [price or size, side].
        ("last", LAST_ORDER),
        ("scheduler", SCHEDULER),
        ("streams", np.uint64, (1,)),
        *STATE_FIELDS,
    ]
)
_PARAMETERS = create_aligned_dtype(
    [
        ("layers", np.float32, (_LAYERS, _WIDTH, _WIDTH)),  # The LSTM and then the rest, each with a row per input.
        ("biases", np.float32, (_LAYERS, _WIDTH)),
        ("scales", SCALES),
    ]
)


def create_parameters(weights: Arrays, scales: Records) -> Records:
    """Return one record of the generator's `weights` and a symbol's `scales`.

    A convolution over so short a signal is cheapest as a plain matrix.
    """
    shifts = np.array([np.eye(LENGTH, k=1 - tap) for tap in range(3)])
    matrices = [
        np.concatenate([weights["lstm.weight_hh_l0"].T, weights["lstm.weight_ih_l0"].T]),
        weights["join.weight"].T,
        *(np.einsum("oit,tlm->ilom", weights[f"{name}.weight"], shifts).reshape(_WIDTH, -1) for name in ("one", "two")),
        weights["emit.weight"].T,
    ]
    biases = [
        weights["lstm.bias_hh_l0"] + weights["lstm.bias_ih_l0"],
        weights["join.bias"],
        *(np.repeat(weights[f"{name}.bias"], LENGTH) for name in ("one", "two")),
        weights["emit.bias"],
    ]
    parameters = allocate_aligned(1, _PARAMETERS)
    parameters["layers"] = [np.pad(matrix, [(0, _WIDTH - size) for size in matrix.shape]) for matrix in matrices]
    parameters["biases"] = [np.pad(bias, (0, _WIDTH - len(bias))) for bias in biases]
    parameters["scales"] = scales
    return parameters


@inline
def sample_choices(state: Record, parameters: Record) -> None:
    """Set the state's choices from its window and its noise."""
    inputs, output, cell = state.inputs, state.output, state.cell
    for unit in lane_range(UNITS):
        inputs[unit] = cell[unit] = 0
    for step in range(WINDOW):
        order = state.window[(state.newest_index + 1 + step) % WINDOW]
        for feature in lane_range(FEATURE_COUNT):
            inputs[UNITS + feature] = order[feature]
        _evaluate_layer(state, parameters, 0, UNITS + FEATURE_COUNT)
        for unit in lane_range(UNITS):
            cell_input = _sigmoid(output[unit]) * _tanh(output[2 * UNITS + unit])
            cell[unit] = multiply_add(_sigmoid(output[UNITS + unit]), cell[unit], cell_input)
            inputs[unit] = _sigmoid(output[3 * UNITS + unit]) * _tanh(cell[unit])
        sync_lanes()
    for index in lane_range(NOISE_SIZE):
        inputs[UNITS + index] = state.noise[index]
    for layer in range(1, _LAYERS):
        _evaluate_layer(state, parameters, layer, UNITS + NOISE_SIZE if layer == 1 else _WIDTH)
        for unit in lane_range(_WIDTH):
            inputs[unit] = output[unit] if output[unit] > 0 else np.float32(LEAK) * output[unit]
    for feature in lane_range(OUTPUT_COUNT):
        state.choices[feature] = math.tanh(np.float64(output[feature]))
    sync_lanes()


@inline
def _evaluate_layer(state: Record, parameters: Record, layer: int, input_count: int) -> None:
    for unit in lane_range(_WIDTH):
        state.output[unit] = parameters.biases[layer, unit]
    sync_lanes()
    accumulate(state.output, state.inputs, 0, parameters.layers[layer], 0, input_count)
    sync_lanes()


@inline
def _sigmoid(value: np.float32) -> np.float32:
    return multiply_add(_HALF, _tanh(_HALF * value), _HALF)


@inline
def _tanh(value: np.float32) -> np.float32:
    """Lambert's continued fraction, within 1e-4. Unlike a call to the maths library, it fills vector registers."""
    limit = np.float32(4.97)
    x = -limit if value < -limit else limit if value > limit else value
    square = x * x
    numerator = multiply_add(
        multiply_add(multiply_add(x, x, np.float32(378)), square, np.float32(17325)), square, np.float32(135135)
    )
    denominator = multiply_add(
        multiply_add(multiply_add(np.float32(28), square, np.float32(3150)), square, np.float32(62370)),
        square,
        np.float32(135135),
    )
    return x * numerator / denominator

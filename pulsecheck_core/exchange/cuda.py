"""The CUDA launcher: one warp advances each run. This is the only module that imports numba-cuda."""
# ruff: noqa: E402

import sys
import time
import warnings
from collections.abc import Callable
from functools import cache
from threading import Lock
from types import ModuleType
from typing import Any

import numpy as np

vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 reads this name, which NumPy 2.5 removed.

from cuda.bindings.driver import CUresult, cuStreamQuery
from llvmlite import ir
from numba import cuda, types
from numba.cuda.core.errors import NumbaPerformanceWarning
from numba.cuda.extending import intrinsic, overload

from pulsecheck_core.exchange import lanes
from pulsecheck_core.exchange.batch import Drive, World, map_run_arrays
from pulsecheck_core.exchange.book import Book, Records
from pulsecheck_core.exchange.state import MESSAGE, STATUS, Exchange
from pulsecheck_core.jit import enable_caching, inline

WARP_SIZE = 32
MAX_REGISTERS = 128

_POLL_SECONDS = 0.001
_compile_lock = Lock()


def is_available() -> bool:
    """Return whether this process can use a CUDA device."""
    return bool(cuda.is_available())


class CudaLauncher:
    """Copies a batch to the GPU, launches the kernel and copies the batch back, on a stream of its own.

    Several launchers work at once, so one's copies overlap the others' kernels.
    """

    def __init__(self) -> None:
        self._stream = cuda.stream()
        self._buffers: dict[int, tuple[Records, Any]] = {}
        self._script = cuda.device_array(1, MESSAGE)  # The kernel takes none of it.

    def __call__(self, drive: Drive, exchanges: Exchange, world: World) -> None:
        previous, self._buffers = self._buffers, {}

        def upload(host: Records) -> Any:
            _, device = self._buffers[id(host)] = previous.get(id(host)) or (host, cuda.device_array_like(host))
            if host is not exchanges.log:
                device.copy_to_device(host, self._stream)
            return device

        arguments = map_run_arrays(upload, exchanges)._replace(script=self._script), World(*map(upload, world))
        with _compile_lock:
            create_kernel(drive)[len(world.states), WARP_SIZE, self._stream](*arguments)
        while cuStreamQuery(int(self._stream))[0] == CUresult.CUDA_ERROR_NOT_READY:
            time.sleep(_POLL_SECONDS)  # Synchronising would keep a core busy for as long as the kernel runs.
        for host, device in self._buffers.values():
            if host is not world.parameters:
                device.copy_to_host(host, self._stream)
        self._stream.synchronize()


@cache
def create_kernel(drive: Drive) -> Any:
    """Return the kernel that calls `drive` on the run of each block. It is compiled at its first launch."""
    kernel = cuda.jit(_create_kernel_function(sys.modules[drive.__module__]), max_registers=MAX_REGISTERS)
    enable_caching(kernel, cuda.config, __name__, drive.__module__)
    return kernel


def _create_kernel_function(module: ModuleType) -> Callable[[Exchange, World], None]:
    """The closure holds the module and not its `drive`, since a dispatcher would differ in each process's cache key."""

    def advance_runs(exchanges: Exchange, world: World) -> None:
        run = slice(cuda.blockIdx.x, cuda.blockIdx.x + 1)
        book = exchanges.book
        # What a run reads and writes most is in shared memory during the launch.
        states = cuda.shared.array(1, world.states.dtype, alignment=16)
        status, working = cuda.shared.array((1, 1), STATUS), cuda.shared.array((1, 1), MESSAGE)
        depth = cuda.shared.array((1, 2), np.int64)
        _copy_words(states, world.states[run])
        _copy_words(status, exchanges.status[run])
        _copy_words(working, exchanges.working[run])
        _copy_words(depth, book.depth[run])
        batch_of_one = Exchange(
            Book(book.orders[run], book.levels[run], depth),
            status,
            exchanges.agents[run],
            exchanges.script[:0],
            exchanges.queue[run],
            exchanges.timers[run],
            working,
            exchanges.log[run],
        )
        module.drive(batch_of_one, World(states, world.parameters))
        _copy_words(world.states[run], states)
        _copy_words(exchanges.status[run], status)
        _copy_words(exchanges.working[run], working)
        _copy_words(book.depth[run], depth)

    return advance_runs


@inline
def _copy_words(destination: Records, source: Records) -> None:
    cuda.syncwarp()
    for index in lanes.lane_range(source.size * source.itemsize // 8):
        _get_words(destination)[index] = _get_words(source)[index]
    cuda.syncwarp()


def _type_get_words(_: Any, array: Any) -> Any:
    """Define an intrinsic that returns a pointer to the data of `array`, as 64-bit words."""

    def emit_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.bitcast(data, ir.IntType(64).as_pointer())

    return types.CPointer(types.int64)(array), emit_pointer


@inline
def _get_lane_index() -> int:
    return int(cuda.threadIdx.x & WARP_SIZE - 1)


def _register(function: Callable[..., Any], implementation: Callable[..., Any]) -> None:
    overload(function, target="cuda", strict=False, jit_options={"forceinline": True})(lambda *_: implementation)


_get_words = intrinsic(_type_get_words)
# Skipping zeros would make each load wait for the one before it, so both products are dense here.
_product = intrinsic(lanes.create_product_typer(WARP_SIZE, skip_zeros=False))
for _function in (lanes.accumulate, lanes.accumulate_sparse):
    _register(
        _function,
        lambda out, inputs, start, weights, row, count: _product(
            out, inputs, start, weights, row, count, _get_lane_index()
        ),
    )
_register(lanes.lane_range, lambda count: range(_get_lane_index(), count, WARP_SIZE))
_register(lanes.is_first_lane, lambda: _get_lane_index() == 0)
_register(lanes.sync_lanes, lambda: cuda.syncwarp())
_register(lanes.multiply_add, lambda left, right, addend: cuda.fma(left, right, addend))
warnings.filterwarnings("ignore", "Grid size", NumbaPerformanceWarning)  # A batch is one of several on the device.

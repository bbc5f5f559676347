"""Which device runs a set of markets, and in how many batches."""

import math
import sys
from collections.abc import Generator, Iterable, Sequence
from importlib.util import find_spec
from typing import Literal

from pulsecheck_core.errors import InputError, RunError
from pulsecheck_core.exchange.batch import Recording, launch_on_cpu, run_markets
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.parallel import get_thread_count

Device = Literal["cpu", "cuda"]

CPU_BATCH = 8
"""Runs in each pass over the weights. The states of more would not stay in the L2 cache."""
_CUDA_STREAMS = 8  # A device has this many hardware queues by default.
# Events a second of `cgan`: on one core, and for one run and for a full batch on an H200.
_CORE_RATE, _GPU_RUN_RATE, _GPU_RATE = 250e3, 10e3, 2.5e6
_GPU_START_SECONDS = 2


def run_on_device[K](
    markets: Iterable[tuple[K, Market]], run_count: int, device: Device, cuda_batch: int
) -> Generator[tuple[K, Recording | RunError]]:
    """Run `markets`, of which there are `run_count`, as `run_markets` does. A GPU holds up to `cuda_batch` at once."""
    if device == "cpu":
        thread_count = max(1, min(get_thread_count(), run_count))
        return run_markets(markets, [launch_on_cpu] * thread_count, _get_slot_count(run_count, thread_count, CPU_BATCH))
    require_cuda()
    from pulsecheck_core.exchange.cuda import CudaLauncher

    stream_count = max(1, min(_CUDA_STREAMS, run_count, cuda_batch))
    slot_count = _get_slot_count(run_count, stream_count, cuda_batch // stream_count)
    return run_markets(markets, [CudaLauncher() for _ in range(stream_count)], slot_count)


def is_gpu_faster(row_counts: Sequence[float], core_count: int, cuda_batch: int) -> bool:
    """Return whether a GPU would finish runs of these `row_counts` sooner than `core_count` cores would.

    One run is much slower on a GPU than on a core, and a full GPU equals some ten cores.
    """
    longest, total = max(row_counts, default=0), sum(row_counts)
    gpu_seconds = max(longest / _GPU_RUN_RATE, total / min(_GPU_RATE, cuda_batch * _GPU_RUN_RATE))
    return _GPU_START_SECONDS + gpu_seconds < max(longest, total / core_count) / _CORE_RATE


def find_cuda_problem() -> str | None:
    """Return why this process cannot simulate on a GPU, or None if it can."""
    if find_spec("numba_cuda") is None:
        if sys.version_info >= (3, 15):
            return "numba-cuda has no build for Python 3.15. Install pulsecheck[cuda] on Python 3.14"
        return "numba-cuda is not installed. Install the extra: pulsecheck[cuda]"
    from pulsecheck_core.exchange.cuda import is_available

    return None if is_available() else "there is no CUDA device here"


def require_cuda() -> None:
    """Raise InputError unless this process can simulate on a GPU."""
    if problem := find_cuda_problem():
        raise InputError(f'device = "cuda", but {problem}. Or use "auto" or "cpu".')


def _get_slot_count(run_count: int, batch_count: int, max_slots: int) -> int:
    """Return the slots of each batch, such that the runs pass through in as few waves as possible, all equally full."""
    wave_count = max(1, math.ceil(run_count / (batch_count * max_slots)))
    return math.ceil(run_count / (batch_count * wave_count))

"""Replays a training step as one CUDA graph, since launching its small kernels takes longer than running them."""

from collections.abc import Callable

import torch
from torch import Tensor

_EAGER_CALLS = 3  # They create the optimiser's state and the libraries' workspaces, which a capture cannot.


class GraphedStep:
    """Calls `step`, which takes a tensor of a constant shape and returns one. On a CPU it adds nothing."""

    def __init__(self, step: Callable[[Tensor], Tensor]) -> None:
        self._step, self._call_count = step, 0
        self._capture: tuple[torch.cuda.CUDAGraph, Tensor, Tensor] | None = None

    def __call__(self, argument: Tensor) -> Tensor:
        self._call_count += 1
        if not argument.is_cuda or self._call_count <= _EAGER_CALLS:
            return self._step(argument)
        if self._capture is None:
            graph, static_argument = torch.cuda.CUDAGraph(), argument.clone()
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._capture = graph, static_argument, self._step(static_argument)
        graph, static_argument, result = self._capture
        static_argument.copy_(argument)
        graph.replay()
        return result.clone()

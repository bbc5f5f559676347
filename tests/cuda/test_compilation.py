"""The CUDA kernels compile for an H100. This needs NVVM from the extra `cuda`, and no GPU."""

import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import pulsecheck_core as pc
from pulsecheck_core.exchange.batch import Batch

pytest.importorskip("numba_cuda", reason="needs the extra cuda")


@pytest.mark.parametrize("kind", ["cgan", "cgan-paper"])
def test_kernel_compiles_for_sm_90(kind, monkeypatch, tmp_path):
    from pulsecheck_core.exchange.cuda import create_kernel, cuda

    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    shutil.unpack_archive(Path(__file__).parent.parent / "stored-v1.zip", tmp_path)
    model = pc.load_model(tmp_path / kind)
    market = model.simulator.open(model, None, 0)
    batch, kernel = Batch(market, 2), create_kernel(market.drive.drive)
    signature = tuple(map(kernel.typeof_pyval, (batch.exchanges, batch.world)))
    ptx, _ = cuda.compile_ptx(kernel.py_func, signature, cc=(9, 0))
    assert ".target sm_90" in ptx
    assert "bar.warp.sync" in ptx
    assert re.search(r"ld\.global(\.nc)?\.v4\.[fb]32", ptx), "the weights are not loaded as vectors"
    assert not re.search(r"\.func .*pulsecheck", ptx), "a function was not inlined, and takes its arrays from memory"

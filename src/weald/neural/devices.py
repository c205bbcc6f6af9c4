"""Where a network trains, and how each kind of device is driven fastest."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

from weald.errors import InputError

_STEPS_BEFORE_RECORDING = 2


def choose_device(name: str) -> torch.device:
    present = [f"cuda:{at}" for at in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    present = [
        *(["cuda"] if present else []),
        *present,
        *(["mps"] if torch.mps.is_available() else []),
        "cpu",
    ]
    if name != "auto" and name not in present:
        raise InputError(f"PyTorch finds no device {name!r} here. Choose 'auto' or one of {present}.")
    return torch.device(present[0] if name == "auto" else name)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Elsewhere bfloat16 is emulated, and slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.cpu._is_avx512_bf16_supported()
    )


@contextmanager
def working_on(device: torch.device, n_threads: int) -> Iterator[None]:
    """Sets PyTorch up for training, and then leaves it as the caller had it."""
    before = torch.get_num_threads()
    torch.set_num_threads(n_threads)
    # CUDA records graphs only on a stream other than the default one.
    stream = torch.cuda.stream(torch.cuda.Stream(device)) if device.type == "cuda" else nullcontext()
    try:
        with stream, torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(before)


class Replayed:
    """A step recorded as a CUDA graph. Its hundred small kernels take longer to launch than to run."""

    def __init__(self, step: Callable[[Tensor], None]) -> None:
        self._step, self._graph, self._n_calls = step, torch.cuda.CUDAGraph(), 0

    def __call__(self, batch: Tensor) -> None:
        self._n_calls += 1
        if self._n_calls <= _STEPS_BEFORE_RECORDING:
            return self._step(batch)
        if self._n_calls == _STEPS_BEFORE_RECORDING + 1:
            self._batch = batch.clone()
            self._graph.capture_begin(capture_error_mode="thread_local")
            try:
                self._step(self._batch)
            finally:
                self._graph.capture_end()
        self._batch.copy_(batch)
        self._graph.replay()

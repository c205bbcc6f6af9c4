"""Where a network trains, and in what precision."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from weald.errors import InputError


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
def training_with(n_threads: int) -> Iterator[None]:
    """Sets PyTorch up for training, and then leaves it as the caller had it."""
    before = torch.get_num_threads()
    torch.set_num_threads(n_threads)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(before)

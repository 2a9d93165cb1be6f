"""Where torch computes, and how. Importing this loads torch."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_KEPT_BYTES = 1 << 30
_LARGEST_REUSED = 1 << 27


@cache
def hardware() -> tuple[torch.device, torch.dtype]:
    """Where to compute, and in the fastest number type that it has natively."""
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.device("cuda"), torch.bfloat16 if native else torch.float32
    # oneDNN accepts bf16 on any AVX-512 processor, but emulates it slowly on the older ones.
    native = torch.cpu._is_avx512_bf16_supported()
    return torch.device("cpu"), torch.bfloat16 if native else torch.float32


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """The same results each time, with the caller's random state left as it was."""
    with (
        torch.random.fork_rng(devices=range(torch.cuda.device_count())),
        torch.backends.cudnn.flags(enabled=True, deterministic=True),
    ):
        torch.manual_seed(seed % 2**64)
        yield


@cache
def reuse_freed_memory() -> None:
    """glibc gives each step's activations back to the kernel, and the next step faults them in."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)

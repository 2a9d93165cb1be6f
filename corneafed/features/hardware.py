"""The device, precision, threads and seeding that torch uses. Importing this loads torch."""

import ctypes
import logging
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

from corneafed.common.errors import InputError
from corneafed.common.text import quote

T = TypeVar("T")
R = TypeVar("R")

_CHOICE = "CORNEAFED_DEVICE"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_KEPT_BYTES = 1 << 30
_LARGEST_REUSED = 1 << 27
_mixed = ContextVar("mixed", default=False)


@cache
def hardware() -> tuple[torch.device, torch.dtype]:
    """The device to compute on, and the fastest type that it has natively, for training steps."""
    if _uses_gpu():
        # By default a GPU rounds the inputs of a float32 convolution to TF32's 10 bits.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.device("cuda"), torch.bfloat16 if native else torch.float32
    # oneDNN accepts bf16 on any AVX-512 processor, but emulates it slowly on the older ones.
    native = torch.cpu._is_avx512_bf16_supported()
    return torch.device("cpu"), torch.bfloat16 if native else torch.float32


def _uses_gpu() -> bool:
    if (choice := os.environ.get(_CHOICE) or "auto") not in ("auto", "cpu", "cuda"):
        raise InputError(f"{_CHOICE} must be auto, cpu or cuda, not {quote(choice)}.")
    if choice == "cpu" or (choice == "auto" and not torch.cuda.is_available()):
        return False
    try:  # torch lists a card that is too old or too new for its kernels, and fails only on use
        ones = torch.ones(1, 1, 2, 2, device="cuda")
        torch.nn.functional.conv2d(ones, ones).item()
    except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
        cause = str(error).partition("\n")[0]
        if choice == "cuda":
            raise InputError(f"{_CHOICE} is cuda, but no GPU can be used: {cause}") from error
        logging.getLogger(__name__).warning("The GPU cannot be used, so the CPU is: %s", cause)
        return False
    return True


@contextmanager
def mixed_precision() -> Iterator[None]:
    """Let backbones compute in bfloat16 inside the block, where that is native.

    Only training steps may. Features and predictions must not depend on the machine, and the
    rounding of bfloat16 is enough to change a diagnosis.
    """
    token = _mixed.set(True)
    try:
        yield
    finally:
        _mixed.reset(token)


def precision(device: torch.device) -> torch.dtype:
    """The type in which a backbone on `device` computes: float32, outside `mixed_precision`."""
    fastest_device, fastest = hardware()
    return fastest if _mixed.get() and device.type == fastest_device.type else torch.float32


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make torch deterministic inside the block, and restore its random state afterwards."""
    device, _ = hardware()  # its settings would be undone with the block's, if it first ran inside
    gpus = torch.cuda.device_count() if device.type == "cuda" else 0
    with (
        torch.random.fork_rng(devices=range(gpus)),
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
    ):
        torch.manual_seed(seed % 2**64)
        yield


def on_every_core(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Map `work` over `items` in order, with one single-threaded worker for each CPU core.

    That is twice as fast as all cores sharing each small layer. On a GPU the items run one by one.
    """
    cores = torch.get_num_threads()
    if cores == 1 or hardware()[0].type != "cpu":
        yield from map(work, items)
        return
    try:
        with (
            threadpool_limits(1, "blas"),
            ThreadPoolExecutor(cores, "core", torch.set_num_threads, (1,)) as threads,
        ):
            yield from threads.map(work, items)
    finally:
        torch.set_num_threads(cores)


@cache
def reuse_freed_memory() -> None:
    """Make glibc keep freed memory for reuse.

    By default it returns each step's activations to the kernel, and the next step has to page-fault
    them in again.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)

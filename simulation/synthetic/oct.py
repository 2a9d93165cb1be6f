"""Renders an anterior-segment OCT scan of an eye. Lengths are in mm, and depths are optical."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.cornea.model import Cornea
from corneafed.devices.casia2.tracing import CORNEAL_INDEX
from corneafed.devices.casia2.volume import FRAMES, MERIDIANS, Frames, Layout

_LIMBUS = 5.6
_AQUEOUS_INDEX = 1.343
_LASH = 0.06  # its radius
_SPECKLE = 0.018  # the height of a grain
_PIXELS_PER_LOOK = 8  # a small frame is a full one shrunk, which averages some of its speckle


@dataclass(frozen=True)
class Capture:
    """The acquisition conditions: everything that differs between two scans of one eye."""

    depth: float = 1.0  # of the vertex
    centre: tuple[float, float] = (0.0, 0.0)  # where the vertex is, from the scan's axis
    motion: float = 0.008  # toward or away from the device, between one frame and the next
    signal: float = 24.0  # dB of central stroma over the noise
    falloff: float = 0.35  # the share of that which is lost 4 mm out
    gain: float = 1.0
    lids: tuple[float, float] = (4.5, -5.5)  # the heights of their margins
    lashes: int = 0
    pupil: float = 2.0  # its radius
    streak: float = 0.1  # half the width of the specular streak

    @classmethod
    def sample(cls, rng: np.random.Generator, gain: float = 1.0) -> "Capture":
        return cls(
            depth=rng.uniform(0.4, 1.8),
            centre=(rng.normal(0, 0.2), rng.normal(0, 0.2)),
            signal=rng.uniform(18, 28),
            falloff=rng.uniform(0.2, 0.5),
            gain=gain * rng.uniform(0.9, 1.1),
            lids=(rng.triangular(2.4, 4.2, 5.5), -rng.triangular(3.5, 5, 6)),
            lashes=int(rng.integers(25)),
            pupil=rng.uniform(1.3, 3.2),
            streak=rng.uniform(0.02, 0.2),
        )


class _Layer(NamedTuple):
    top: Floats
    bottom: Floats
    strength: Floats  # dB
    fade: float = 0.0  # opaque tissue has no far edge: its signal dies over this depth


def render(cornea: Cornea, capture: Capture, layout: Layout, rng: np.random.Generator) -> Frames:
    """The scan's `(frames, height, width)` intensities, log-compressed as devices store them."""
    across = layout.across()
    x = np.outer(np.cos(MERIDIANS), across) - capture.centre[0]
    y = np.outer(np.sin(MERIDIANS), across) - capture.centre[1]
    shift = capture.depth + rng.normal(0, capture.motion, (FRAMES, 1)).cumsum(axis=0)
    layers = _layers(cornea, capture, x, y, rng)
    streak = 0.9 * capture.signal * np.exp(-((np.hypot(x, y) / capture.streak) ** 2))
    row_ends = np.arange(1, layout.height + 1)[:, None] * layout.row_mm
    frames = np.empty((FRAMES, layout.height, layout.width), np.uint16)
    for number, frame in enumerate(frames):
        depths = (row_ends - shift[number]).astype(np.float32)
        decibels = _speckle(layout, rng) + streak[number].astype(np.float32)
        for layer in layers:
            top, bottom, strength = (each[number].astype(np.float32) for each in layer[:3])
            begun = ((depths - top) / layout.row_mm).clip(0, 1)
            ended = ((depths - bottom) / max(layer.fade, layout.row_mm)).clip(0, 1)
            decibels += strength * (begun - ended)
        frame[:] = (capture.gain * 900 * (decibels + 20)).clip(0, 65535)
    return frames


def _layers(
    cornea: Cornea, capture: Capture, x: Floats, y: Floats, rng: np.random.Generator
) -> list[_Layer]:
    """The structures that each column's beam meets: cornea, lids, lashes, iris and lens."""
    radius = np.maximum(np.hypot(x, y), 1e-6)
    cos, sin, on_cornea = x / radius, y / radius, np.minimum(radius, _LIMBUS)

    def heights(at: Floats) -> tuple[Floats, Floats]:
        return cornea.surfaces(at * cos, at * sin)

    front, back = heights(on_cornea)
    incidence = np.arctan((heights(on_cornea + 1e-4)[0] - front) / 1e-4)
    bend = incidence - np.arcsin(np.sin(incidence) / CORNEAL_INDEX)
    path = back - front
    for _ in range(4):  # follow the bent beam to the back
        path = (heights(on_cornea - path * np.sin(bend))[1] - front) / np.cos(bend)
    front = front + 0.6 * (radius - on_cornea)
    back = front + CORNEAL_INDEX * path

    drop = 0.04 * x**2  # the lids' margins meet at the corners
    under_lid = np.maximum(y - capture.lids[0] + drop, capture.lids[1] + drop - y)
    lid = under_lid > 0
    lid_top = front - 0.4 - 0.7 * np.tanh(np.maximum(under_lid, 0) * 2)
    lashes = rng.uniform(-4, 4, capture.lashes) + rng.normal(0, 0.1, capture.lashes) * y[..., None]
    lash = (np.abs(x[..., None] - lashes) < _LASH).any(axis=-1) & (under_lid > -1.2) & ~lid
    lash_top = front - rng.uniform(0.3, 1.2, front.shape)
    lit = capture.signal * np.select([lid, lash], [0, 0.25], 1)
    stroma = lit * np.maximum(1 - capture.falloff * (radius / 4) ** 2, 0.25)
    lens = CORNEAL_INDEX * 0.55 + _AQUEOUS_INDEX * cornea.acd + radius**2 / 20
    iris = lens - 0.5 - radius**2 / 30
    pupil, sclera = radius < capture.pupil, radius > _LIMBUS
    return [
        _Layer(front, back, np.where(sclera, 1.3 * lit, stroma)),
        # The tear film's glint.
        _Layer(front, front + 0.02, 0.4 * lit * np.exp(-((radius / 2) ** 2))),
        _Layer(lid_top, lid_top + 0.3, 1.3 * capture.signal * lid, fade=1.2),
        _Layer(lash_top, lash_top + 3 * _LASH, 1.3 * capture.signal * lash),
        _Layer(iris, iris + 0.4, 1.3 * lit * ~(pupil | sclera), fade=0.4),
        _Layer(lens, lens + 5, 0.4 * lit * pupil),
    ]


def _speckle(layout: Layout, rng: np.random.Generator) -> Floats:
    """One frame's speckle in dB. Its intensity is exponentially distributed."""
    grain = max(round(_SPECKLE / layout.row_mm), 1)
    looks = max(Layout().frame_bytes / layout.frame_bytes / _PIXELS_PER_LOOK, 1)
    intensity = rng.standard_exponential((-(-layout.height // grain), layout.width), np.float32)
    return (10 / looks**0.5 * np.log10(intensity + 1e-6)).repeat(grain, axis=0)[: layout.height]

"""Seconds for the page to answer one exam: upload, reading, prediction, heat maps and drawing.

    python -m benchmarks.single_exam RUN

RUN is what `corneafed demo` wrote, or any run of several tasks. The exams are synthetic, at the
sizes that devices give. Nothing is cached between exams, so each repeat does all the work.
"""

import json
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.request import urlopen

from PIL import Image

import corneafed
from corneafed.cornea.topography import MAPS
from corneafed.devices.casia2.volume import Layout
from corneafed.simulation.synthetic import esi, keratoconus, staging, ulcer
from tests.devices.pentacam import device

REPEATS = 5

Files = dict[str, list[Path]]


def photograph(folder: Path, size: tuple[int, int]) -> Files:
    """The folder's first photo, resized to `size`, as an upload."""
    Image.open(min(folder.rglob("*.jpg"))).resize(size).save(folder / "large.jpg", quality=95)
    return {"image": [folder / "large.jpg"]}


def exams(root: Path) -> Iterator[tuple[str, str, Files, dict[str, str]]]:
    """Write the exams, and yield each one's task, description, files and form cells."""
    for name, module in {"maps": keratoconus, "face": staging, "ulcer": ulcer}.items():
        module.write(root / name, hospital=0, patients=1, seed=0)
    esi.write(root / "esi", hospital=0, patients=1, seed=0, layout=Layout())
    device.screen().save(screen := root / "screen.jpg", quality=95)
    device.write_matrices(root, "exam")
    maps = {name: [min((root / "maps").rglob(f"*-{name}.jpg"))] for name in MAPS}
    scan = min((root / "esi").rglob("*.3dv"))
    yield "keratoconus", "four maps", maps, {"kmax": "52"}
    yield "keratoconus", "a screen", {"screen": [screen]}, {}
    yield "keratoconus", "matrices", {"matrices": sorted(root.glob("exam_*"))}, {}
    yield "esi", "a 37 MB scan", {"scan": [scan, scan.with_suffix(".xpf")]}, {}
    yield "staging", "a 12 MP photo", photograph(root / "face", (4200, 2800)), {"eye": "OD"}
    yield "progression", "a screen", {"screen": [screen]}, {"age": "19", "kmax": "52"}
    yield "ulcer", "a 4.5 MP photo", photograph(root / "ulcer", (2592, 1728)), {}


def upload(files: Files, cells: dict[str, str]) -> bytes:
    """The request body that the page sends for one exam."""
    paths = [(column, path) for column, each in files.items() for path in each]
    listed = [{"column": c, "name": path.name, "size": path.stat().st_size} for c, path in paths]
    manifest = json.dumps({"files": listed, "cells": cells}).encode()
    return b"".join([manifest, b"\n", *(path.read_bytes() for _, path in paths)])


def seconds(url: str, body: bytes) -> tuple[float, float]:
    """The wall-clock and CPU seconds of one request."""
    clock, cpu = time.perf_counter(), time.process_time()
    with urlopen(f"{url}exam", body) as reply:
        if b"<figure" not in reply.read():
            raise SystemExit("The model gave no answer, so there is nothing to time.")
    return time.perf_counter() - clock, time.process_time() - cpu


def main(run: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        for task, what, files, cells in exams(Path(temporary)):
            with corneafed.load(run / task).viewer() as viewer:
                threading.Thread(target=viewer.serve_forever, args=[0.01], daemon=True).start()
                body = upload(files, cells)
                first, *warm = (seconds(viewer.url, body) for _ in range(1 + REPEATS))
                viewer.shutdown()
            clock, cpu = map(statistics.median, zip(*warm, strict=True))
            print(
                f"{task}, {what}: {clock:.2f} s ({cpu:.2f} of CPU; the first took {first[0]:.2f})"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))

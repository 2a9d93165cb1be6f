"""Seconds for the page to answer one exam: upload, reading, prediction, heat maps and drawing.

    python -m benchmarks.single_exam RUN

RUN is what `corneafed demo` wrote, or any run of several tasks. The exams are synthetic, at the
sizes that devices give. Nothing is cached between exams, so each repeat does all the work.
"""

import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.request import Request, urlopen

import httpx
from PIL import Image

import corneafed
from corneafed.cornea.topography import MAPS
from corneafed.devices.casia2.volume import Layout
from corneafed.simulation.synthetic import esi, keratoconus, staging, ulcer
from corneafed.simulation.synthetic.screens import print_screen
from corneafed.simulation.synthetic.styles import STYLES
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
    print_screen(device.topography(0.5), STYLES[0]).save(screen := root / "screen.jpg", quality=95)
    device.write_matrices(root, "exam")
    maps = {name: [min((root / "maps").rglob(f"*-{name}.jpg"))] for name in MAPS}
    scan = min((root / "esi").rglob("*.3dv"))
    yield "keratoconus", "four maps", maps, {"kmax": "52"}
    yield "keratoconus", "a screen", {"screen": [screen]}, {}
    yield "keratoconus", "matrices", {"matrices": sorted(root.glob("exam_*"))}, {}
    yield "esi", "a 37 MB scan", {"scan": [scan, scan.with_suffix(".xpf")]}, {}
    yield "staging", "a 12 MP photo", photograph(root / "face", (4200, 2800)), {"eye": "OD"}
    yield "progression", "a screen", {"screen": [screen]}, {"age": "19"}
    yield "ulcer", "a 4.5 MP photo", photograph(root / "ulcer", (2592, 1728)), {}


def upload(url: str, files: Files, cells: dict[str, str]) -> Request:
    """Return the request that the page sends, with its form already encoded."""
    parts = [(c, (path.name, path.read_bytes())) for c, paths in files.items() for path in paths]
    form = httpx.Request("POST", url, files=parts, data=cells)
    return Request(f"{url}exam", form.read(), {"Content-Type": form.headers["Content-Type"]})


def seconds(request: Request) -> tuple[float, float]:
    clock, cpu = time.perf_counter(), time.process_time()
    with urlopen(request) as reply:
        if b"<figure" not in reply.read():
            raise SystemExit("The model gave no answer, so there is nothing to time.")
    return time.perf_counter() - clock, time.process_time() - cpu


def main(run: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        for task, what, files, cells in exams(Path(temporary)):
            with corneafed.load(run / task).viewer() as viewer:
                threading.Thread(target=viewer.serve_forever, daemon=True).start()
                request = upload(viewer.url, files, cells)
                first, *warm = (seconds(request) for _ in range(1 + REPEATS))
                viewer.shutdown()
            clock, cpu = map(statistics.median, zip(*warm, strict=True))
            print(
                f"{task}, {what}: {clock:.2f} s ({cpu:.2f} of CPU; the first took {first[0]:.2f})"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))

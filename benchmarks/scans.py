"""How many full-size Casia2 scans are decoded a second, and the memory that an export takes.

The scans are hard links to a few generated files, so they come from the system's file cache: the
figures are what the processor allows. A disk must give 15 MB for each scan to keep up.
"""

import shutil
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Sized
from pathlib import Path

from corneafed.devices.casia2.export import read_scans
from corneafed.devices.casia2.settings import ScanSettings
from corneafed.devices.casia2.volume import Layout
from corneafed.simulation.synthetic import esi

SIZES = (40, 160)


def linked_export(originals: list[Path], folder: Path, count: int) -> ScanSettings:
    """Make an export of `count` scans that are hard links to `originals`."""
    folder.mkdir()
    for number in range(count):
        original = originals[number % len(originals)]
        (folder / f"{number}.3dv").hardlink_to(original)
        shutil.copy(original.with_suffix(".xpf"), folder / f"{number}.xpf")
    return ScanSettings(export=folder)


def report_speed(what: str, work: Callable[[], Sized]) -> None:
    clock, cpu = time.perf_counter(), time.process_time()
    count = len(work())
    clock, cpu = time.perf_counter() - clock, time.process_time() - cpu
    print(f"{what}: {count / clock:.0f} scans a second ({1000 * cpu / count:.0f} ms of CPU each)")


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        esi.write(root / "originals", hospital=0, patients=3, seed=0, layout=Layout())
        originals = sorted(root.rglob("*.3dv"))
        exports = [linked_export(originals, root / str(size), size) for size in SIZES]
        cases = read_scans(exports[0], targets=(), training=False).validated().cases
        report_speed(
            "read, hashed and traced",
            lambda: read_scans(exports[-1], targets=(), training=False).cases,
        )
        report_speed(
            "read as 224 x 224 x 16", lambda: [c.images["scan"].pixels(224) for c in cases]
        )
        for settings in exports:
            tracemalloc.start()
            export = read_scans(settings, targets=(), training=False)
            kept, peak = (each / 1e6 for each in tracemalloc.get_traced_memory())
            tracemalloc.stop()
            print(f"{len(export.cases)} scans: {peak:.1f} MB at the peak, {kept:.2f} MB kept")


if __name__ == "__main__":
    main()

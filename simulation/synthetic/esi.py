"""Synthetic Casia2 exports."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from corneafed.cornea.model import Cornea, sample_eyes
from corneafed.cornea.topography import Topography
from corneafed.devices.casia2.settings import ScanSettings, XpfKeys
from corneafed.devices.casia2.volume import Frames, Layout
from corneafed.simulation.synthetic.hospitals import SiteProfile
from corneafed.simulation.synthetic.oct import Capture, render
from corneafed.simulation.synthetic.records import cohort, write_sheet

SMALL = Layout(width=80, height=240)  # 0.6 MB a scan, in place of 37
_SHARES = (0.35, 0.3, 0.35)
_SEVERITY = ((0.0, 0.0, 0.15), (0.15, 0.3, 0.5), (0.4, 0.7, 2))
_NOT_APPLICABLE = 0.02
_PROTOCOL = ScanSettings(export=Path()).protocol


def write(
    folder: Path, *, hospital: int, patients: int, seed: int, layout: Layout = SMALL
) -> dict[str, object]:
    """Writes one hospital's export, and returns the settings needed to read it.

    Even-numbered hospitals keep the device's own folder, and the rest write a sheet.
    """
    site, as_device = SiteProfile.numbered(hospital), hospital % 2 == 0
    rows: list[Mapping[str, object]] = []
    for patient, rng in cohort("esi", site, patients=patients, seed=seed):
        worse = rng.triangular(*_SEVERITY[rng.choice(len(_SHARES), p=site.case_mix(_SHARES))])
        right, left = rng.permutation([worse, worse * rng.uniform(0.5, 1)])
        corneas = sample_eyes(rng, right=right, left=left)
        for eye in patient.eyes:
            row, time = patient.row(eye), f"{rng.integers(8, 18):02}:{rng.integers(60):02}:00"
            scan, day = f"scans/{row['case']}.3dv", f"{patient.first_visit:%Y/%m/%d}"
            side = "OD(Right)" if eye == "OD" else "OS(Left)"
            exam = {"patient": patient.id, "eye": side, "date": day, "time": time}
            frames = render(corneas[eye], Capture.sample(rng, site.exposure), layout, rng)
            save_scan(folder / scan, frames, layout, exam | {"protocol": _PROTOCOL})
            esi: list[int] | list[str] = indices(corneas[eye], rng)
            if rng.random() < _NOT_APPLICABLE:
                esi = ["N/A", "N/A"]
            if as_device:
                rows.append(exam | {"ESI(Anterior)": esi[0], "ESI(Posterior)": esi[1]})
            else:
                rows.append(row | {"scan": scan, "esi": max(esi)})
    write_sheet(folder, rows)
    if as_device:
        (folder / "cases.csv").replace(folder / "ESI.csv")
    return {"layout": layout.model_dump(exclude_defaults=True)}


def indices(cornea: Cornea, rng: np.random.Generator) -> list[int]:
    """Invented anterior and posterior indices for a cornea: the device's formula is secret."""
    index = Topography.of(cornea).indices()
    front = (
        (index["kmax"] - index["k2"] - 0.8)
        + 0.15 * (index["kmean"] - 44)
        + 0.15 * index["astigmatism"]
    )
    back = (index["max_back_elevation"] - 13) / 7
    noiseless = 105 * np.tanh(np.array([front, back]) / 6)
    noisy = noiseless + rng.normal(0, 1.5 + 0.04 * noiseless.clip(0))
    return np.rint(noisy).clip(0, 95).astype(int).tolist()


def save_scan(path: Path, frames: Frames, layout: Layout, exam: dict[str, str]) -> None:
    """Writes `(frames, height, width)` frames as a .3dv, and the exam's details as its .xpf."""
    path.parent.mkdir(parents=True, exist_ok=True)
    stored = frames if layout.stored_by == "rows" else frames.transpose(0, 2, 1)
    path.write_bytes(bytes(layout.header_bytes) + stored.astype(layout.dtype).tobytes())
    lines = [f"{key}={exam[name]}\r\n" for name, key in XpfKeys()]
    path.with_suffix(".xpf").write_bytes("".join(lines).encode("cp1252"))

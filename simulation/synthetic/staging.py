"""Exports of drawn faces, whose eyes show the signs of keratoconus."""

from pathlib import Path

from PIL import ImageOps

from corneafed.common.arrays import Floats
from corneafed.simulation.synthetic.hospitals import SiteProfile
from corneafed.simulation.synthetic.records import cohort, save_image, write_sheet
from corneafed.tasks.staging.faces import BESIDE_THE_NOSE, photograph

CLASSES = ("normal", "mild", "advanced")
_SHARES = (0.34, 0.33, 0.33)
_SEVERITY = ((0.05, 0.1), (0.5, 0.16), (1.05, 0.2))  # mean and std; neighbours overlap


def write(
    folder: Path, *, hospital: int, patients: int, seed: int, size: int = 160
) -> dict[str, object]:
    """Writes one hospital's export, and returns the settings needed to read it.

    Hospitals cycle through three styles: box columns, YOLO files with mirrored photos, and no
    boxes.
    """
    site, style = SiteProfile.numbered(hospital), hospital % 3
    rows = []
    for patient, rng in cohort("staging", site, patients=patients, seed=seed):
        worse = int(rng.choice(3, p=site.case_mix(_SHARES)))
        milder = worse - int(worse > 0 and rng.random() < 0.3)
        stages = dict(zip(BESIDE_THE_NOSE, rng.permutation([worse, milder]), strict=True))
        severity = {eye: max(0, rng.normal(*_SEVERITY[stage])) for eye, stage in stages.items()}
        photo, boxes = photograph(severity, rng, size, zoom=site.zoom, exposure=site.exposure)
        image = save_image(folder, patient.id, ImageOps.mirror(photo) if style == 1 else photo)
        if style == 1:
            _write_mirrored_yolo(folder / "labels" / f"{patient.id}.txt", boxes, photo.size)
        for eye in patient.eyes:
            rows.append(patient.row(eye) | {"image": image, "stage": CLASSES[stages[eye]]})
            if style == 0:
                rows[-1] |= zip(("x0", "y0", "x1", "y1"), boxes[eye].round(1), strict=True)
    write_sheet(folder, rows)
    return {"mirrored": True} if style == 1 else {}


def _write_mirrored_yolo(path: Path, boxes: dict[str, Floats], size: tuple[int, int]) -> None:
    shares = [box / (size * 2) for box in boxes.values()]
    lines = [
        f"0 {1 - (x0 + x1) / 2:.5f} {(y0 + y1) / 2:.5f} {x1 - x0:.5f} {y1 - y0:.5f}\n"
        for x0, y0, x1, y1 in shares
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(lines), encoding="utf-8")

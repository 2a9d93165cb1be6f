"""Synthetic tomography exams: four maps and, at most hospitals, the indices."""

from pathlib import Path

import numpy as np

from corneafed.cornea.drawing import draw
from corneafed.cornea.model import sample_eyes
from corneafed.cornea.reference import SEVERITY
from corneafed.cornea.topography import Topography
from corneafed.simulation.synthetic.hospitals import SiteProfile
from corneafed.simulation.synthetic.records import cohort, save_image, write_sheet

CLASSES = ("normal", "suspect", "keratoconus")
_SHARES = (0.4, 0.25, 0.35)
_MILDER_FELLOW = 0.25  # the chance that the fellow eye is one class milder


def write(
    folder: Path, *, hospital: int, patients: int, seed: int, size: int = 224
) -> dict[str, object]:
    """Writes one hospital's export, and returns the settings needed to read it."""
    site = SiteProfile.numbered(hospital)
    rows = []
    for patient, rng in cohort("keratoconus", site, patients=patients, seed=seed):
        diagnoses = _diagnoses(rng, site)
        right, left = (rng.triangular(*SEVERITY[diagnoses[eye]]) for eye in ("OD", "OS"))
        corneas = sample_eyes(rng, right=right, left=left)
        for eye in patient.eyes:
            exam = Topography.of(corneas[eye])
            row = patient.row(eye) | {"diagnosis": diagnoses[eye]}
            for name, values in exam.maps().items():
                image = draw(name, values, site.scale, size=size)
                row[name] = save_image(folder, f"{row['case']}-{name}", image)
            if site.exports_indices:
                row |= {name: round(value, 2) for name, value in exam.indices().items()}
            rows.append(row)
    write_sheet(folder, rows)
    return {}


def _diagnoses(rng: np.random.Generator, site: SiteProfile) -> dict[str, str]:
    worse = int(rng.choice(len(CLASSES), p=site.case_mix(_SHARES)))
    fellow = max(worse - (rng.random() < _MILDER_FELLOW), 0)
    right, left = rng.permutation([worse, fellow])
    return {"OD": CLASSES[right], "OS": CLASSES[left]}

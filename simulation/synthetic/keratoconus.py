"""Synthetic tomography exams: four cropped maps and mostly the indices, or a whole screen."""

from pathlib import Path

import numpy as np

from corneafed.cornea.model import sample_eyes
from corneafed.cornea.reference import SEVERITY
from corneafed.cornea.topography import Topography
from corneafed.simulation.synthetic.hospitals import SiteProfile
from corneafed.simulation.synthetic.printing import print_map
from corneafed.simulation.synthetic.records import cohort, save_image, write_sheet
from corneafed.simulation.synthetic.screens import print_screen

CLASSES = ("normal", "suspect", "keratoconus")
_SHARES = (0.4, 0.25, 0.35)
_MILDER_FELLOW = 0.25  # the chance that the fellow eye is one class milder
_FULL_SIZE = 224  # a screen cannot be read when small, so smaller exports are always cropped maps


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
            if site.exports_screens and size >= _FULL_SIZE:
                images = {"screen": print_screen(exam, site.style, eye=eye, patient=patient.id)}
            else:
                images = {
                    name: print_map(name, values, site.style, size, eye=eye)
                    for name, values in exam.maps().items()
                }
            for name, image in images.items():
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

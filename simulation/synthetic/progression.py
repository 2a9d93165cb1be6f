"""Synthetic keratoconus follow-up: a row for each visit, and a map from the first visit.

The risk of getting worse depends on age, Kmax and back elevation, and on nothing else. No label is
written: it has to be derived from Kmax as measured, with its noise, drop-outs and cross-linking.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from corneafed.cornea.model import Cornea, sample_eyes
from corneafed.cornea.topography import Topography
from corneafed.simulation.synthetic.hospitals import SiteProfile
from corneafed.simulation.synthetic.printing import print_map
from corneafed.simulation.synthetic.records import Patient, cohort, save_image, write_sheet

# Each factor's typical value, and the log-odds that one unit more adds.
RISK = {"age": (30.0, -0.15), "kmax": (53.0, 0.2), "max_back_elevation": (50.0, 0.04)}
_TYPICAL_LOG_ODDS = -1.0
_REPEATABILITY = {"kmax": 0.2, "k1": 0.15, "k2": 0.15, "thinnest": 5.0, "max_back_elevation": 2.0}
_YEAR = 365
_DROP_OUT, _REPEAT, _GAP = 0.05, 0.1, 0.02  # probabilities per visit; `_GAP` is per value
_EARLY_CROSS_LINKING, _EARLIER_SURGERY = 0.12, 0.03


def write(
    folder: Path, *, hospital: int, patients: int, seed: int, size: int = 224
) -> dict[str, object]:
    """Writes one hospital's export, and returns the settings needed to read it."""
    site = SiteProfile.numbered(hospital)
    rows = []
    for patient, rng in cohort("progression", site, patients=patients, seed=seed, ages=(12, 60)):
        worse = rng.triangular(0.3, 0.8 + 0.2 * site.referral, 1.8)
        right, left = rng.permutation([worse, worse * rng.uniform(0.5, 1)])
        corneas, days = sample_eyes(rng, right=right, left=left), _visit_days(rng)
        for eye in patient.eyes:
            cornea = _with_varied_cone(rng, corneas[eye])
            first = Topography.of(cornea)
            visits = list(_visit_rows(rng, patient, eye, cornea, first.indices(), days))
            image = print_map("back_elevation", first.back_elevation, site.style, size, eye=eye)
            visits[0]["back_elevation"] = save_image(folder, str(visits[0]["case"]), image)
            rows += visits
    write_sheet(folder, rows)
    return {}


def _with_varied_cone(rng: np.random.Generator, cornea: Cornea) -> Cornea:
    """Varies front and back independently, so that K2, Kmax and elevation are not collinear."""
    cone = cornea.cone
    bulge, thinning = cone.bulge * rng.uniform(0.3, 2), cone.thinning * rng.uniform(0.3, 2.5)
    return replace(cornea, cone=replace(cone, bulge=bulge, thinning=thinning))


def _visit_days(rng: np.random.Generator) -> list[int]:
    days = [0]
    while days[-1] < 2 * _YEAR and rng.random() > _DROP_OUT:
        days.append(days[-1] + int(rng.integers(150, 270)))
    return days


def _visit_rows(
    rng: np.random.Generator,
    patient: Patient,
    eye: str,
    cornea: Cornea,
    first: Mapping[str, float],
    days: list[int],
) -> Iterator[dict[str, object]]:
    known = {**first, "age": patient.age}
    log_odds = _TYPICAL_LOG_ODDS + sum(w * (known[name] - at) for name, (at, w) in RISK.items())
    worsens = rng.logistic() < log_odds
    # Over two years the indices follow severity closely enough to be drawn as straight lines.
    worse = replace(cornea, severity=cornea.severity + rng.uniform(0.1, 0.3))
    in_a_year = Topography.of(worse).indices() if worsens else first

    operations = {}
    if rng.random() < _EARLIER_SURGERY:
        operations["surgery_date"] = patient.row(eye, day=-2 * _YEAR)["date"]
    treated = np.inf
    if worsens:
        soonest, latest = (30, 120) if rng.random() < _EARLY_CROSS_LINKING else (450, 900)
        treated = int(rng.integers(soonest, latest))
        if treated < days[-1]:
            operations["cxl_date"] = patient.row(eye, day=int(treated))["date"]

    for day in days:
        years = min(day, treated) / _YEAR
        for repeat in ("", "-again")[: 1 + (rng.random() < _REPEAT)]:
            row = patient.row(eye, day=day)
            row["case"] = f"{row['case']}{repeat}"
            for name, noise in _REPEATABILITY.items():
                value = first[name] + years * (in_a_year[name] - first[name])
                row[name] = "" if rng.random() < _GAP else round(rng.normal(value, noise), 1)
            yield row | (operations if day == days[-1] else {})

from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from corneafed.data.exports.export import Export
from corneafed.simulation.partition import partition
from tests.support import TARGET, blobs, make_cases

EXPORT = Export(Path(), tuple(make_cases(*blobs(np.random.default_rng(0), patients=300))))


@given(st.integers(1, 50), st.floats(0.01, 100), st.integers(0, 1000))
def test_every_patient_is_at_one_site(sites, skew, seed):
    shares = partition(EXPORT, TARGET, sites=sites, skew=skew, seed=seed)
    assert len(shares) == sites
    assert sorted(p for share in shares for p in share) == sorted({c.patient for c in EXPORT.cases})


@given(st.integers(0, 299), st.integers(0, 1000))
def test_removing_a_patient_moves_no_other(number, seed):
    gone = f"patient {number}"
    fewer = Export(Path(), tuple(case for case in EXPORT.cases if case.patient != gone))
    before, after = (partition(e, TARGET, sites=4, skew=0.5, seed=seed) for e in (EXPORT, fewer))
    assert after == [[patient for patient in share if patient != gone] for share in before]


def test_a_lower_skew_gives_sites_more_different_case_mixes():
    of_class_a = {case.patient for case in EXPORT.cases if case.labels["kind"] == "a"}

    def unevenness(skew):
        shares = partition(EXPORT, TARGET, sites=6, skew=skew, seed=0)
        return np.std(
            [len(of_class_a.intersection(share)) / len(share) for share in shares if share]
        )

    assert unevenness(0.2) > 4 * unevenness(100)

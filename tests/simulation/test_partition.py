from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from corneafed.data.exports.export import Export
from corneafed.simulation.partition import partition
from tests.support import TARGET, blobs, make_cases

EXPORT = Export(Path(), tuple(make_cases(*blobs(np.random.default_rng(0), patients=300))))


@given(st.integers(1, 50), st.floats(0.01, 100), st.integers(0, 1000))
def test_every_patient_is_at_one_site_and_no_site_is_empty(sites, skew, seed):
    shares = partition(EXPORT, TARGET, sites=sites, skew=skew, seed=seed)
    assert len(shares) == sites
    assert all(shares)
    assert sorted(p for share in shares for p in share) == sorted({c.patient for c in EXPORT.cases})


def test_a_lower_skew_gives_sites_more_different_case_mixes():
    of_class_a = {case.patient for case in EXPORT.cases if case.labels["kind"] == "a"}

    def unevenness(skew):
        shares = partition(EXPORT, TARGET, sites=6, skew=skew, seed=0)
        return np.std([len(of_class_a.intersection(share)) / len(share) for share in shares])

    assert unevenness(0.2) > 4 * unevenness(100)

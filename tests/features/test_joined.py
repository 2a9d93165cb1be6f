import numpy as np
import pytest

from corneafed.features.joined import Joined, merge_overlapping
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.minimum.coordinator import suppress_small_cells
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.learners.closed_form.moments import SumForScaler, SumMoments
from tests.support import TARGET, Federation, blobs, columns, deal, make_cases

WIDE, NARROW = columns(20), columns(2, start=20)
BOTH = Joined(parts=(WIDE, NARROW))
MEMBERS = {"narrow": NARROW, "wide": WIDE, "both": BOTH}


def shares(without_wide, patients=200):
    rng = np.random.default_rng(0)
    features, labels, owners = blobs(rng, patients=patients, width=22, separation=0.4)
    features[:without_wide, :20] = np.nan
    cases = make_cases(features, labels, owners)
    return [[case for case, n in zip(cases, owners, strict=True) if n % 3 == i] for i in range(3)]


def test_encoders_that_overlap_are_merged():
    a, b, c, d = (columns(1, start=n) for n in range(4))
    merged = merge_overlapping(
        [Joined(parts=(a, b)), d, c, Joined(parts=(c, Joined(parts=(b, a)))), d]
    )
    assert merged == [Joined(parts=(a, b, c)), d]


@pytest.mark.parametrize("name", MEMBERS)
def test_members_share_one_gram_matrix_yet_equal_training_each_alone(name):
    together = Federation(shares(60), ClosedForm(members=MEMBERS))
    alone = Federation(shares(60), ClosedForm(members={name: MEMBERS[name]}))
    (model, result), (expected, expected_result) = together.train(), alone.train()
    assert [query.kind for query in together.queries()].count("moments") == 1
    cases = shares(60)[0]
    np.testing.assert_allclose(
        *(m.votes(cases, alone.resources)["kind"][name] for m in (model, expected)), atol=1e-6
    )
    actual, wanted = (each.targets["kind"].members[name] for each in (result, expected_result))
    assert actual.confusion == wanted.confusion
    assert actual.cases == sum(map(len, shares(60))) - (60 if name == "wide" else 0)


def test_many_features_of_noise_do_not_drown_a_few_that_matter():
    rng = np.random.default_rng(0)
    signal, labels, owners = blobs(rng, patients=120, width=2, separation=2)
    features = np.hstack([rng.normal(size=(len(labels), 300)), signal])
    table = columns(2, start=300)
    members = {"table": table, "both": Joined(parts=(columns(300), table)), "flat": columns(302)}
    federation = Federation(
        deal(make_cases(features, labels, owners), 3, rng), ClosedForm(members=members)
    )
    auc = {name: m.auc.value for name, m in federation.train()[1].targets["kind"].members.items()}
    assert auc["both"] > auc["table"] - 0.03
    assert auc["both"] > auc["flat"] + 0.05


def test_a_lone_case_without_a_part_enters_no_sum():
    everyone = shares(1, patients=300)
    _, result = Federation(everyone, ClosedForm(members=MEMBERS), minimum=10).train()
    assert result.targets["kind"].members["narrow"].cases == sum(map(len, everyone)) - 1
    assert any(
        "no usable x0 or" in note and "left those cases out" in note for note in result.notes
    )


def test_a_site_refuses_a_joined_sum_until_those_who_lack_a_part_are_counted():
    aggregator = Federation(shares(1, patients=300), minimum=10).aggregator
    suppress_small_cells(aggregator, [TARGET], BOTH.inputs(), minimum=10)
    with pytest.raises(RefusedError) as refused:
        aggregator.sum(
            SumMoments(
                encoder=BOTH, scaler=aggregator.sum(SumForScaler(encoder=BOTH)), targets=("kind",)
            )
        )
    assert refused.value.refusal is Refusal.MINIMUM


def test_a_part_that_nobody_has_leaves_only_the_other_member():
    model, result = Federation(shares(10**6), ClosedForm(members=MEMBERS)).train()
    assert list(model.members) == ["narrow"]
    (note,) = result.notes  # none on the member that has no other part
    assert "the both member was not trained" in note

import numpy as np
import pytest

from corneafed.common.spec import Variant, build_registry, find, join, pack, rewrite, split, unpack
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import Columns, NetworkEncoder
from corneafed.features.scaler import Scaler
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.learners.closed_form.moments import SumMoments


def test_a_query_survives_the_wire_with_its_arrays_and_its_kinds():
    scaler = Scaler(mean=np.array([1.5, np.nan]), spread=np.arange(4.0)[::2])
    query = SumMoments(encoder=Columns(columns=("k1", "k2")), scaler=scaler, targets=("t",))
    back = unpack(SumMoments, pack(query), [SumMoments, Columns])
    assert back.encoder == query.encoder
    np.testing.assert_array_equal(back.scaler.mean, [1.5, np.nan])
    np.testing.assert_array_equal(back.scaler.spread, [0, 2])


def test_a_kind_outside_the_registry_is_refused():
    learner = ClosedForm(members={"a": Columns(columns=("k1",))})
    with pytest.raises(ValueError, match="kind is 'columns'"):
        unpack(ClosedForm, pack(learner), [ClosedForm, NetworkEncoder])


class Ellipse(Variant):
    kind = "ellipse"


class Oval(Variant):
    kind = "ellipse"


class Circle(Ellipse):
    """A subclass that forgot to declare its own kind."""


@pytest.mark.parametrize("duplicate", [Oval, Circle])
def test_a_registry_refuses_two_classes_of_one_kind(duplicate):
    message = rf"\.Ellipse and .*\.{duplicate.__name__} both have the kind 'ellipse'"
    with pytest.raises(TypeError, match=message):
        build_registry([Ellipse, Columns, duplicate])


def test_a_class_that_is_listed_twice_is_registered_once():
    assert build_registry([Ellipse, Columns, Ellipse]) == (Ellipse, Columns)


def test_rewrite_reaches_every_depth():
    learner = ClosedForm(members={n: NetworkEncoder(picture=n, backbone="resnet18") for n in "ab"})
    changed = rewrite(learner, Backbone, lambda _: Backbone(name="resnet50"))
    assert find(changed, Backbone) == [Backbone(name="resnet50")]
    assert find(learner, Backbone) == [Backbone(name="resnet18")]


def test_arrays_from_elsewhere_and_an_altered_description_are_refused():
    ours, theirs = (Scaler(mean=np.full(2, each), spread=np.ones(2)) for each in (1.0, 2.0))
    text, tensors = split(ours, indent=1)
    assert join(Scaler, text.replace("\n", "\r\n"), tensors).mean.tolist() == [1, 1]
    for parts in ((text, split(theirs)[1]), (text.replace('"0"', '"1"'), tensors)):
        with pytest.raises(ValueError, match="checksum"):
            join(Scaler, *parts)
    assert join(Scaler, *split(ours, checksum=False)).mean.tolist() == [1, 1]

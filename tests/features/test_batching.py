from unittest.mock import Mock

import numpy as np
import pytest

from corneafed import api
from corneafed.common.cache import Cache
from corneafed.common.resources import Resources
from corneafed.cornea.topography import MAPS
from corneafed.data.cases import Case
from corneafed.data.folds import FoldScheme
from corneafed.devices.pentacam import screen
from corneafed.features.batching import cached_per_batch, map_batches
from corneafed.features.encoders import ExtractFeatures
from corneafed.federation.site_context import SiteContext
from corneafed.tasks.keratoconus.shapes import Shape
from tests.devices.pentacam import device


@pytest.fixture
def resources(tmp_path, monkeypatch):
    monkeypatch.setattr("corneafed.features.batching.BATCH_SIZE", 2)
    return Resources(tmp_path, Cache(None))


def test_what_was_decoded_is_held_for_one_batch_and_no_longer(resources):
    decode = Mock()
    cached = cached_per_batch(decode)
    map_batches(range(5), resources, lambda *_: [cached("file"), cached("file")])
    assert decode.call_count == 3
    cached("file"), cached("file")
    assert decode.call_count == 5


def test_a_screen_is_decoded_once_for_all_the_members_that_read_it(
    resources, tmp_path, monkeypatch
):
    cases = []
    for number, severity in enumerate([0, 0.5, 1]):
        device.screen(severity).save(path := tmp_path / f"{number}.jpg")
        whole = screen.Screen(path, "row")
        cases.append(Case("", str(number), "row", {name: whole.map(name) for name in MAPS}))
    encoders = [Shape(picture=name) for name in MAPS]
    site = SiteContext(cases, [], resources, folding=FoldScheme(), fold_key=b"", minimum=1)
    monkeypatch.setattr(screen, "open_image", opened := Mock(wraps=screen.open_image))

    ExtractFeatures(encoders=encoders).apply(site)
    features = [encoder.at(site) for encoder in encoders]
    assert opened.call_count == len(cases)
    assert np.allclose(
        features, [encoder.encode(cases, resources) for encoder in encoders], atol=1e-6
    )


def test_predictions_do_not_depend_on_the_batch_size(small_run, small_export, monkeypatch):
    monkeypatch.setattr("corneafed.features.batching.BATCH_SIZE", 10_000)
    at_once = api.predict(small_run, small_export).rows
    monkeypatch.setattr("corneafed.features.batching.BATCH_SIZE", 7)
    assert api.predict(small_run, small_export).rows == at_once

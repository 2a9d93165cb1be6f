from unittest.mock import Mock

import numpy as np
import pytest

from corneafed import api
from corneafed.common.cache import Cache
from corneafed.common.resources import Workbench
from corneafed.cornea.topography import MAPS
from corneafed.data.cases import Case
from corneafed.data.folds import Folding
from corneafed.devices.pentacam import screen
from corneafed.features.batching import in_turns, once_a_turn
from corneafed.features.encoders import Measure
from corneafed.federation.site_context import Site
from corneafed.tasks.keratoconus.shapes import Shape
from tests.devices.pentacam import device


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setattr("corneafed.features.batching.TURN", 2)
    return Workbench(tmp_path, Cache(None))


def test_what_was_decoded_is_held_for_one_turn_and_no_longer(bench):
    decode = Mock()
    remembered = once_a_turn(decode)
    in_turns(range(5), bench, lambda *_: [remembered("file"), remembered("file")])
    assert decode.call_count == 3
    remembered("file"), remembered("file")
    assert decode.call_count == 5


def test_a_screen_is_decoded_once_for_all_the_members_that_read_it(bench, tmp_path, monkeypatch):
    cases = []
    for number, severity in enumerate([0, 0.5, 1]):
        device.screen(severity).save(path := tmp_path / f"{number}.jpg")
        whole = screen.Screen(path, "row")
        cases.append(Case("", str(number), "row", {name: whole.map(name) for name in MAPS}))
    encoders = [Shape(picture=name) for name in MAPS]
    site = Site(cases, [], folding=Folding(), fold_key=b"", minimum=1)
    site.keep(bench)
    monkeypatch.setattr(screen, "open_image", opened := Mock(wraps=screen.open_image))

    Measure(encoders=encoders).apply(site)
    found = [encoder.at(site) for encoder in encoders]
    assert opened.call_count == len(cases)
    assert np.allclose(found, [encoder.encode(cases, bench) for encoder in encoders], atol=1e-6)


def test_predictions_do_not_depend_on_the_turns(small_run, small_export, monkeypatch):
    monkeypatch.setattr("corneafed.features.batching.TURN", 10_000)
    at_once = api.predict(small_run, small_export).rows
    monkeypatch.setattr("corneafed.features.batching.TURN", 7)
    assert api.predict(small_run, small_export).rows == at_once

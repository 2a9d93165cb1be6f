import numpy as np
import pytest

from tests.client.consortium import Consortium


@pytest.fixture
def with_reports():
    """Ask for this to have a consortium's runs write their real report and manuscript."""


@pytest.fixture
def consortium(tmp_path, monkeypatch, request):
    """A factory of consortia. Whenever the coordinator waits, every waiting job is approved.

    The approved requests collect in the consortium's `read`.
    """

    # Reports have their own tests, and drawing them would take most of these tests' time.
    if "with_reports" not in request.fixturenames:
        monkeypatch.setattr("corneafed.server.run_folder.render", lambda *_: "")
        monkeypatch.setattr("corneafed.server.run_folder.write_manuscript", lambda *_: None)

    def make(**settings):
        made = Consortium(tmp_path, np.random.default_rng(0), **settings)
        made.read = []
        monkeypatch.setattr(
            "corneafed.server.coordinator.time.sleep", lambda _: made.read.extend(made.approve())
        )
        return made

    return make

import numpy as np
import pytest

from tests.client.consortium import Consortium


@pytest.fixture
def consortium(tmp_path, monkeypatch):
    """A factory of consortia. Whenever the coordinator waits, every waiting job is approved.

    The approved requests collect in the consortium's `read`.
    """

    def make(**settings):
        made = Consortium(tmp_path, np.random.default_rng(0), **settings)
        made.read = []
        monkeypatch.setattr(
            "corneafed.server.coordinator.time.sleep", lambda _: made.read.extend(made.approve())
        )
        return made

    return make

import numpy as np
import pytest

from tests.client.consortium import Consortium


@pytest.fixture
def consortium(tmp_path, monkeypatch):
    """Makes one with a policy. Whenever the coordinator waits, people approve what they `read`."""

    def make(**settings):
        made = Consortium(tmp_path, np.random.default_rng(0), **settings)
        made.read = []
        monkeypatch.setattr(
            "corneafed.server.coordinator.time.sleep", lambda _: made.read.extend(made.approve())
        )
        return made

    return make

import pytest

from tests.deployment.hospitals import write_yaml
from tests.deployment.rig import Federation


@pytest.fixture
def enrolled(tmp_path):
    """A federation that is not running, with two sites that have joined and are not admitted."""
    with Federation(tmp_path) as federation:
        for name in ("Augenklinik Köln", "St Mary's"):
            federation.invite(write_yaml(tmp_path / f"{name}.yaml", {"name": name, "exports": {}}))
        yield federation

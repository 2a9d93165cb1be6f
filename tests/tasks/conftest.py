from functools import cache

import pytest

from tests.tasks.tiny_models import train


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives a task's `fast` model."""
    return cache(lambda task: train(task, tmp_path_factory.mktemp(task)))

import numpy as np
import pytest

from corneafed.common.errors import InputError
from corneafed.learners.gradient.checkpoint import Checkpoint, load_checkpoint, save_checkpoint


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved[:-64] + bytes(64),
        lambda saved: bytes(len(saved)),
        lambda saved: saved.replace(b"0.75", b"0.25"),
    ],
)
def test_a_zeroed_or_altered_checkpoint_is_refused(tmp_path, damage):
    save_checkpoint(Checkpoint(weights=np.ones(9), best=np.ones(9), losses=(0.75,)), tmp_path, "m")
    assert load_checkpoint(tmp_path, "m").losses == (0.75,)
    (file,) = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        load_checkpoint(tmp_path, "m")

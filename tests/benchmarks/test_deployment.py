import pytest

from benchmarks.stock.deployment import run_app
from corneafed.common.errors import CorneafedError


@pytest.mark.slow
def test_a_stock_run_that_fails_is_reported_and_not_waited_for(tmp_path):
    config = {"problem": str(tmp_path / "absent.json")}
    with pytest.raises(CorneafedError, match=r"absent\.json"):
        list(run_app("fedavg", [{}], config, rounds=1))

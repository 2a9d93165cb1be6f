import json

import pytest

from corneafed.simulation import demo


@pytest.mark.slow
def test_the_demo_shows_a_validation_loss_that_fedavg_lowers(monkeypatch, tmp_path):
    monkeypatch.setattr(demo, "PATIENTS", {"keratoconus": 50, "esi": 40})
    demo.demo(tmp_path / "run")
    assert "A network trained by FedAvg" in (tmp_path / "run" / "report.html").read_text()
    metrics = json.loads((tmp_path / "run" / "fedavg" / "metrics.json").read_text())
    (line,) = metrics["exhibits"][0]["lines"].values()
    assert metrics["synthetic"]
    assert line[-1][1] < 0.8 * line[0][1]

import numpy as np

import corneafed
from corneafed.features.backbone import Backbone


def test_indices_alone_need_no_network_and_get_no_notes_on_maps(tmp_path, monkeypatch):
    monkeypatch.delattr(Backbone, "pinned")  # which is how weights are fetched
    rng, rows = np.random.default_rng(0), ["patient,kmax,thinnest,diagnosis"]
    for n in range(60):
        label, kmax, thinnest = ("keratoconus", 55, 460) if n % 2 else ("normal", 44, 540)
        rows.append(f"{n},{rng.normal(kmax, 2):.1f},{rng.normal(thinnest, 20):.0f},{label}")
    (tmp_path / "cases.csv").write_text("\n".join(rows))
    job = corneafed.simulate(
        "keratoconus", tmp_path / "cases.csv", tmp_path / "run", sites=1, recipe="finetune"
    )
    assert not [note for note in job.results[0].notes if "member was not trained" in note]
    assert job.results[0].targets["diagnosis"].ensemble.auc.value > 0.9

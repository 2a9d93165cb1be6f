"""Traced surfaces against frozen image features, on synthetic scans.

It needs 2 GB of temporary disk. Frames are half size, so a crop about fills a network's input.
"""

import tempfile
from pathlib import Path

import yaml

from corneafed import api
from corneafed.devices.casia2.scan import GROUPS
from corneafed.devices.casia2.volume import Layout
from corneafed.evaluation.results import NumberResult
from corneafed.report.headline import Figure
from corneafed.simulation.synthetic import esi

PATIENTS = 130
HALF_SIZE = Layout(width=400, height=732)


def main() -> None:
    shapes = {part: {"kind": "traced", "of": part} for part in ("front", "back", "thickness")}
    images = [
        {"kind": "network", "picture": name, "backbone": "efficientnet_b0.ra_in1k"}
        for name in GROUPS
    ]
    members = shapes | {
        "cornea": {"kind": "joined", "parts": [*shapes.values()]},
        "one group of meridians": images[3],
        "all five groups": {"kind": "joined", "parts": images},
        "cornea and all five groups": {"kind": "joined", "parts": [*shapes.values(), *images]},
    }
    with tempfile.TemporaryDirectory() as temporary:
        site, recipe, out = (Path(temporary) / name for name in ("site.yaml", "all.yaml", "run"))
        settings = esi.write(site.parent, hospital=0, patients=PATIENTS, seed=1, layout=HALF_SIZE)
        exports = {"esi": {"export": ".", **settings}}
        site.write_text(yaml.safe_dump({"name": "A", "exports": exports}))
        recipe.write_text(yaml.safe_dump({"learner": {"kind": "closed_form", "members": members}}))
        (result,) = api.simulate("esi", site, out, sites=1, recipe=recipe).results
    if isinstance(target_result := result.targets["esi"], NumberResult):
        print(f"Synthetic: {result.flow}")
        print(f"guessing the mean: MAE {target_result.ensemble.errors.floor_mae:.2f}")
        for name in members:
            print(f"{name}: MAE {Figure(name, target_result.members[name].errors.mae).text}")


if __name__ == "__main__":
    main()

"""Small exports of made-up numbers, under a clinic's own headers and words."""

import numpy as np

HEADER = "MRN,Eye,Age,Sex,K1,K2,Kmax,Thinnest,Dx"
_CLASSES = {"NAD": (42.5, 550), "FFKC": (45, 505), "KC": (50, 450)}


def write_sheet(folder, *, patients=60, seed=0, more=()):
    rng, rows = np.random.default_rng(seed), [HEADER]
    for number in range(patients):
        word, (k1, thinnest) = list(_CLASSES.items())[number % 3]
        age, sex = rng.integers(14, 60), rng.choice(["F", "M"])
        for eye in ("OD", "OS"):
            k = np.cumsum([rng.normal(k1, 1.5), rng.uniform(0.5, 2), rng.uniform(0.5, 3)])
            numbers = f"{k[0]:.1f},{k[1]:.1f},{k[2]:.1f},{rng.normal(thinnest, 25):.0f}"
            rows.append(f"H{seed}-{number:04},{eye},{age},{sex},{numbers},{word}")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "clinic list.csv").write_text("\n".join([*rows, *more]) + "\n")
    return folder

"""A made-up clinic's sheet, and the jobs that declare a task for it."""

import csv
import datetime

import numpy as np
import yaml

from corneafed.server.job import load_job

GROWTH = """
    inputs:
      width: {type: number, unit: mm, range: [0, 12]}
      smoker: {type: category, values: [never, former, current]}
    classes:
      growth: {absent: No growth, present: Growth onto the cornea}
"""
FIRST_DAY = datetime.date(2020, 1, 1)


def rows(patients, *, seed=0, prefix="p", days=10):
    """One eye of each patient, seen `days` apart. Width tells the class, and smoking a little."""
    rng, made = np.random.default_rng(seed), []
    for number in range(patients):
        present = number % 2
        shares = [0.25, 0.3, 0.45] if present else [0.45, 0.3, 0.25]
        width = round(float(np.clip(rng.normal(3 + 3 * present, 1), 0, 12)), 3)
        made.append(
            {
                "patient": f"{prefix}{number}",
                "eye": "OD",
                "date": FIRST_DAY + datetime.timedelta(days * number),
                "age": int(rng.integers(10, 70)),
                "sex": rng.choice(["F", "M"]),
                "Width (mm)": width,
                "smoker": rng.choice(["never", "former", "current"], p=shares),
                "cylinder": round(width / 2 + rng.uniform(0, 1), 2),
                "growth": "present" if present else "absent",
            }
        )
    return made


def write_sheet(folder, made):
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "cases.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(made[0]))
        writer.writeheader()
        writer.writerows(made)
    return folder


def read_sheet(folder):
    with (folder / "cases.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_job(folder, entry=GROWTH, *, task="pterygium", privacy="none", kind="train", **more):
    entry = (yaml.load(entry, yaml.BaseLoader) or {}) | more
    data = {"kind": kind, "privacy": privacy, "tasks": {task: entry}}
    (folder / "job.yaml").write_text(yaml.safe_dump(data, sort_keys=False), "utf-8")
    return folder / "job.yaml"


def job(folder, *arguments, **keywords):
    return load_job(write_job(folder, *arguments, **keywords))

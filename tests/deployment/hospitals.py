"""Synthetic hospitals and jobs that are small enough for real processes."""

import importlib

import yaml

from corneafed.studies.registry import FOLDER

TINY = {"name": "test_resnet", "weights": "random"}
PATIENTS = {"keratoconus": 40, "esi": 8, "staging": 14, "progression": 20, "ulcer": 16}
TABLE = {"kind": "columns", "columns": ["kmax", "thinnest", "astigmatism"]}
MAP = {"kind": "network", "picture": "sagittal", "backbone": TINY, "size": 32}
FAST = {"learner": {"kind": "closed_form", "members": {"map": MAP, "table": TABLE}}}
# Random weights start far from any solution, so every round changes the model.
TRAINING = {"rounds": 4, "learning_rate": 0.001}
FINETUNE = {"learner": {"kind": "finetune", "members": {"map": MAP}, "training": TRAINING}}


def write_yaml(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(data, sort_keys=False))
    return path


def write_hospital(folder, number, *, patients=PATIENTS, **policy):
    home, exports = folder / f"exports-{number}", {}
    for task, count in patients.items():
        write = importlib.import_module(f"corneafed.simulation.synthetic.{task}").write
        size = {} if task == "esi" else {"size": 96}
        settings = write(home / task, hospital=number, patients=count, seed=0, **size)
        exports[task] = {"export": task, **settings}
    policy = {"minimum_patients": 2, "require_approval": False} | policy
    site = {"name": f"Hospital {number}", "exports": exports, "policy": policy}
    return write_yaml(home / "site.yaml", site)


def shrunk(task):
    """Return the task's `fast` recipe, with a small untrained network."""

    def shrink(part):
        if not isinstance(part, dict):
            return [shrink(each) for each in part] if isinstance(part, list) else part
        small = {"backbone": TINY} if "backbone" in part else {}
        size = {"size": 32} if part.get("kind") in ("network", "stain") else {}
        return {key: shrink(each) for key, each in part.items()} | small | size

    return shrink(yaml.safe_load((FOLDER / task / "fast.yaml").read_text()))


def write_job(folder, recipes, *, privacy="none", **entry):
    tasks = {
        task: {"recipe": write_yaml(folder / f"{task}.yaml", recipe).name, **entry}
        for task, recipe in recipes.items()
    }
    return write_yaml(folder / "job.yaml", {"privacy": privacy, "tasks": tasks})

"""What the eye crop adds to private staging: python -m benchmarks.private_staging

Four synthetic hospitals train `fast`, each adding its own full noise, and the saved model predicts
at a fifth. The faces are drawn, with plainer signs than real ones, so only the comparison counts.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from corneafed import api
from corneafed.client.site_file import SiteFile, load_site_file
from corneafed.common.resources import Resources
from corneafed.server.job import Job, parse_job
from corneafed.simulation.simulate import simulate_sites
from corneafed.simulation.synthetic import staging
from corneafed.studies.saved_model import load_model
from corneafed.tasks.staging.photos import IMAGE, WHOLE_PHOTO
from corneafed.tasks.staging.task import TASK

SITES, UNSEEN_PATIENTS = 4, 150
INPUTS = ("whole photo, no detector", "eye crop and whole photo", "eye crop")


def hospital(folder: Path, number: int, patients: int) -> Path:
    """Write a hospital's export and site file, and return the file."""
    settings = staging.write(folder / str(number), hospital=number, patients=patients, seed=0)
    exports = {"staging": {"export": str(number), **settings}}
    file = folder / f"{number}.yaml"
    file.write_text(json.dumps({"name": f"Site {number}", "exports": exports}))
    return file


def job_on(inputs: str, epsilon: float, seed: int) -> Job:
    """The private `fast` job, with its classifier reading one of `INPUTS`."""
    entry = {"privacy": epsilon, "tasks": {"staging": {"recipe": "fast"}}}
    job = parse_job(entry, source="The benchmark", beside=Path(), seed=seed)
    (job_entry,) = job.entries
    learner = job_entry.study.recipe.learner
    classifier, crop = learner.classifier, learner.classifier.members["eye crop"]
    if inputs == INPUTS[0]:
        members = {"photo": crop.model_copy(update={"picture": IMAGE})}
        learner = classifier.model_copy(update={"members": members})
    elif inputs == INPUTS[1]:
        members = {"crop": crop, "photo": crop.model_copy(update={"picture": WHOLE_PHOTO})}
        classifier = classifier.model_copy(update={"members": members})
        learner = learner.model_copy(update={"classifier": classifier})
    recipe = job_entry.study.recipe.model_copy(update={"learner": learner})
    study = job_entry.study.model_copy(update={"recipe": recipe})
    return replace(job, entries=(replace(job_entry, study=study),))


def scores(job: Job, sites: list[SiteFile], unseen: Path) -> tuple[float, float, float]:
    """The macro AUC and balanced accuracy at the unseen hospital, and the share that is staged."""
    settings = api.export_settings("staging", unseen)
    cases = TASK.read(settings, targets=TASK.targets, rules=TASK.rules(), training=True).cases
    with tempfile.TemporaryDirectory() as temporary:
        simulate_sites(job, sites, Path(temporary, "run"))
        model = load_model(Path(temporary, "run", "model"))
    chances = model.fuse(model.votes(cases, Resources.default()))["stage"]
    staged = np.isfinite(chances).all(axis=1)
    truth = np.array([staging.CLASSES.index(case.labels["stage"]) for case in cases])[staged]
    return (
        roc_auc_score(truth, chances[staged], multi_class="ovr"),
        balanced_accuracy_score(truth, chances[staged].argmax(axis=1)),
        staged.mean(),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epsilon", type=float, nargs="+", default=(3, 8))
    parser.add_argument("--patients", type=int, default=100, help="at each site")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    print(f"Mean ± standard error of {options.runs} runs\n")
    print("| ε | Input | AUC | Balanced accuracy | Share staged |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        sites = [load_site_file(hospital(folder, n, options.patients)) for n in range(SITES)]
        unseen = hospital(folder, SITES, UNSEEN_PATIENTS)
        for epsilon in options.epsilon:
            for inputs in INPUTS:
                jobs = (job_on(inputs, epsilon, seed) for seed in range(options.runs))
                runs = np.array([scores(job, sites, unseen) for job in jobs])
                errors = runs.std(axis=0, ddof=1) / np.sqrt(len(runs))
                cells = (f"{m:.3f} ± {e:.3f}" for m, e in zip(runs.mean(0), errors, strict=True))
                print(f"| {epsilon:g} | {inputs} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

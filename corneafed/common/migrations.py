"""Converts data stored by an earlier release to the current format, as it is loaded.

Each function takes and returns plain data: dictionaries, lists and arrays. No other module knows an
old format. Results, checkpoints, logs and enrolment files are at format 1. The string keys
here are those of the stored data, so they need not match the names in the code.
"""

import hashlib
import json
import secrets
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from corneafed.common.spec import framed

Data = dict[str, Any]
KnownCases = Iterable[tuple[Data, str]]
"""The fields and the current digest of each case in the export."""


def job(stored: Data) -> Data:
    """Migrate a parsed job file, which the coordinator stores until the job has finished."""
    if stored["format"] != 1:
        return stored
    fields = dict(stored["job"])
    entries = [each | {"study": _study(each["study"])} for each in fields.pop("assignments")]
    return {"format": 2, "job": fields | {"entries": entries}}


def proposal(stored: Data) -> Data:
    """Migrate a job as proposed to the sites.

    Sites identify a job by the hash of its packed bytes, so those bytes are reproduced exactly.
    """
    if stored["format"] != 1:
        return stored
    content = framed(json.dumps(stored["proposal"]).encode(), safetensors.numpy.save({}))
    packed = {"content": np.frombuffer(content, np.uint8)}
    return {"format": 2, "job": packed, "skipped": stored["skipped"]}


def job_plan(stored: Data) -> Data:
    """Migrate the content of a proposal. Format 1 was a message, so it has no `format` key."""
    if "format" in stored:
        return stored
    return {"format": 2, "runs": [_run(each) for each in stored["runs"]]}


def model(stored: Data) -> Data:
    """Convert a saved model. It keeps its answers only if it is given no index from a screen."""
    return stored | {"format": 2, "measures": False} if stored["format"] == 1 else stored


def ledger(stored: Data) -> Data:
    """Migrate a ledger. Format 1's hash of each run's settings is dropped: the job's covers it."""
    if stored["format"] != 1:
        return stored
    return stored | {"format": 2, "entries": [_without(e, "opening") for e in stored["entries"]]}


def approval_request(stored: Data) -> Data:
    """Migrate an approval request.

    Format 1 keyed each run's summary by a hash of its settings. Format 2 keys it by task, which is
    the first word of the summary.
    """
    if stored["format"] != 1:
        return stored
    runs = {each["summary"][0].partition(",")[0]: each for each in stored["parts"].values()}
    return _without(stored, "parts") | {"format": 2, "runs": runs}


def names_no_patient(concern: str) -> bool:
    """Whether a request's concern is free of ids. Format 1 listed the patients who changed."""
    return "withdrawn or corrected since" not in concern


def withdrawals(stored: Data, hashed: Callable[[str, str], str]) -> Data:
    """Migrate the withdrawals. Format 1 held the ids, which `hashed(salt, id)` replaces."""
    if stored["format"] != 1:
        return stored
    salt = _sha256(repr(sorted(stored["patients"])))[:32]  # the same each time that it is read
    return {"format": 2, "salt": salt, "patients": [hashed(salt, p) for p in stored["patients"]]}


def forget_in_old_history(stored: Data, withdrawn: Container[str]) -> Data | None:
    """Remove withdrawn ids from a history of format 1, which only a run can migrate. Else None."""
    if stored["format"] != 1:
        return None
    patients = dict(stored["patients"])
    for patient in [each for each in patients if each in withdrawn]:
        patients[secrets.token_hex(8)] = [e | {"content": ""} for e in patients.pop(patient)]
    return stored | {"patients": patients}


def snapshot(stored: Data, cases: KnownCases) -> Data:
    """Migrate the snapshot of an unfinished run, which goes on with the cases that it began with.

    Format 1 held hashes of Python's `repr`, which cannot be reversed, so they are recomputed and
    matched. Anything without a match counts as changed.
    """
    if stored["format"] != 1:
        return stored
    digests = {_case_digest(fields): digest for fields, digest in cases}
    return {
        "format": 2,
        "compared": False,
        "patients": {
            patient: [e | {"content": digests.get(e["content"], e["content"])} for e in entries]
            for patient, entries in stored["patients"].items()
        },
    }


def task_history(stored: Data, cases: KnownCases) -> Data:
    """Migrate a task's history. Format 1 was the snapshot of the cases offered to its last run."""
    if stored["format"] != 1:
        return stored
    patients = snapshot(stored, cases)["patients"]
    summed = [
        {
            "patient": patient,
            "content": entry["content"],
            "labels": {target: label for target, label in entry["labels"].items() if label},
            "rows": {"patients": entry["content"][:16]},
        }
        for patient, entries in patients.items()
        for entry in entries
    ]
    targets: Data = {t: {} for entries in patients.values() for e in entries for t in e["labels"]}
    run = {"sites": stored["cohort"], "scope": "", "rows": ["patients"], "classes": targets}
    return {"format": 2, "runs": {"format 1": run | {"cases": summed}}}


def _run(stored: Data) -> Data:
    noise = stored["plan"]
    return {
        "run": stored["run"],
        "study": _study(stored["study"]),
        "sites": stored["cohort"],
        "minimum": stored["minimum"],
        "noise_plan": noise and {"allocations": noise["allowances"], "shared": noise["shared"]},
    }


def _study(stored: Data) -> Data:
    stored = stored | {"measures": False}  # a job must go on with the inputs that it began with
    if stored["kind"] == "evaluate":
        return stored | {"model": {"sha256": stored["model"]["weights"]}}
    if stored["kind"] == "train":
        learner = _without(stored["recipe"]["learner"], "limited")
        return stored | {"recipe": stored["recipe"] | {"learner": learner}}
    return stored


def _case_digest(case: Data) -> str:
    mappings = [sorted(case[name].items()) for name in ("images", "numbers", "values")]
    return _sha256(repr((mappings, case["eye"], case["date"], case["age"], case["sex"])))


def _without(fields: Mapping[str, Any], key: str) -> Data:
    return {name: value for name, value in fields.items() if name != key}


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

"""Converts what an earlier release stored to today's format, as it is loaded.

Each function takes and gives plain data: dictionaries, lists and arrays. No other module knows an
old format. Models, results, checkpoints, logs and enrolment are still at format 1.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from corneafed.common.spec import framed

Data = dict[str, Any]


def job(stored: Data) -> Data:
    """A job as it was read from its file, which the coordinator keeps until it has finished."""
    if stored["format"] != 1:
        return stored
    fields = dict(stored["job"])
    entries = [each | {"study": _study(each["study"])} for each in fields.pop("assignments")]
    return {"format": 2, "job": fields | {"entries": entries}}


def proposal(stored: Data) -> Data:
    """What the coordinator put to the sites. They know a job by the hash of these very bytes."""
    if stored["format"] != 1:
        return stored
    content = framed(json.dumps(stored["proposal"]).encode(), safetensors.numpy.save({}))
    packed = {"content": np.frombuffer(content, np.uint8)}
    return {"format": 2, "job": packed, "skipped": stored["skipped"]}


def job_plan(stored: Data) -> Data:
    """The content of a proposal. Format 1 had no `format`, since it was a message."""
    if "format" in stored:
        return stored
    return {"format": 2, "runs": [_run(each) for each in stored["runs"]]}


def ledger(stored: Data) -> Data:
    """Format 1 also named each run by a hash of its settings. Its job's hash covers those."""
    if stored["format"] != 1:
        return stored
    return stored | {"format": 2, "entries": [_without(e, "opening") for e in stored["entries"]]}


def approval_request(stored: Data) -> Data:
    """Format 1 kept each run's summary under that same hash. A summary starts with its task."""
    if stored["format"] != 1:
        return stored
    runs = {each["summary"][0].partition(",")[0]: each for each in stored["parts"].values()}
    return _without(stored, "parts") | {"format": 2, "runs": runs}


def snapshot(stored: Data, cases: Iterable[tuple[Data, str]], selection: Data) -> Data:
    """Format 1 held hashes of Python's `repr`, which can only be recognised, not reversed.

    `cases` gives the fields and today's digest of each case in the export, and `selection` is that
    of the run at hand. Whatever is not recognised counts as changed, as it did before.
    """
    if stored["format"] != 1:
        return stored
    digests = {_case_digest(fields): digest for fields, digest in cases}
    return {
        "format": 2,
        "sites": stored["cohort"],
        "selection": selection if stored["selection"] == _selection_digest(selection) else None,
        "patients": {
            patient: [e | {"content": digests.get(e["content"], e["content"])} for e in own]
            for patient, own in stored["patients"].items()
        },
    }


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
    if stored["kind"] == "evaluate":
        return stored | {"model": {"sha256": stored["model"]["weights"]}}
    if stored["kind"] == "train":
        learner = _without(stored["recipe"]["learner"], "limited")
        return stored | {"recipe": stored["recipe"] | {"learner": learner}}
    return stored


def _case_digest(case: Data) -> str:
    mappings = [sorted(case[name].items()) for name in ("images", "numbers", "values")]
    return _sha256(repr((mappings, case["eye"], case["date"], case["age"], case["sex"])))


def _selection_digest(selection: Data) -> str:
    rules = _without(selection["rules"], "kind")
    name = "KmaxRule" if selection["rules"]["kind"] == "kmax_rise" else "Rules"
    parts = [
        repr(selection["kind"]),
        repr([(target, *classes) for target, classes in selection["classes"].items()]),
        f"{name}({', '.join(f'{key}={value!r}' for key, value in rules.items())})",
        repr(list(selection["training_folds"])),
        repr(list(selection["inputs"])),
    ]
    if selection["kind"] == "train":
        parts += map(repr, (list(selection["counted"]), selection["merge"], selection["leave_out"]))
    return _sha256(f"(({', '.join(parts)}), {selection['minimum']})")


def _without(fields: Mapping[str, Any], key: str) -> Data:
    return {name: value for name, value in fields.items() if name != key}


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

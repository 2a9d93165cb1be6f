"""The model card: a README.md with a model's intended use, data, metrics and limits."""

import re
from collections.abc import Iterable, Iterator

from corneafed.common.spec import find
from corneafed.evaluation.analyses.operating_point import flag_classes
from corneafed.evaluation.results import OperatingPoint, TaskResult
from corneafed.features.backbone import Backbone
from corneafed.report.headline import opening, remarks
from corneafed.report.wording import (
    cases_of_patients,
    counted,
    estimate_text,
    privacy_cost,
    privacy_meaning,
)
from corneafed.studies.model_origin import ModelOrigin
from corneafed.studies.plugin_use import listed
from corneafed.studies.saved_model import Model

CARD = "README.md"

_MARKUP = re.compile(r"[\\`*\[\]<>|&~]|(?<![^\W_])_|_(?![^\W_])")


def model_card(model: Model, result: TaskResult) -> str:
    """Return the card as Markdown. `result` is that of the run that trained `model`."""
    sections = {
        "Intended use": _use(result),
        "Data": _data(result),
        "Classes and figures": _figures(result),
        "Members and thresholds": _members(model, result),
        "Privacy": _privacy(result),
        "Limits": _limits(model),
        "How to load it": [*_needs(model), _LOADING.format(version=model.version)],
    }
    blocks = [f"# Model card: {_escape(result.title)}"]
    if origin := str(ModelOrigin.of(result)):
        blocks.append(_escape(origin))
    if model.synthetic:
        blocks.append("**Trained and scored on synthetic data. It supports no clinical claim.**")
    for title, paragraphs in sections.items():
        blocks += [f"## {title}", *paragraphs]
    return "\n\n".join(blocks) + "\n"


def _use(result: TaskResult) -> Iterator[str]:
    yield (
        "For research use only. It is not a medical device, and no decision about a patient "
        "should rest on it."
    )
    yield f"**{_escape(result.caution)}**"
    if stated := [(name, text) for name, text in result.details if text and name != "title"]:
        yield _bullets(f"{name.capitalize()}: {_escape(text)}" for name, text in stated)


def _data(result: TaskResult) -> Iterator[str]:
    flow = result.flow
    sites = counted(len(result.sites), "simulated site" if result.simulated else "site")
    yield (
        f"It was trained with the recipe {_escape(result.recipe)} across {sites} "
        f"({_listed(result.sites)}), which could use "
        f"{cases_of_patients(result, flow)}. The labels are the sites' own."
    )
    left_out = [f"Left out, {reason}: {count}." for reason, count in flow.left_out.items()]
    if notes := [*left_out, *result.notes]:
        yield _bullets(map(_escape, notes))


def _figures(result: TaskResult) -> Iterator[str]:
    scored = "a test fold of patients" if result.holds_out else "each patient left out in turn"
    yield f"Scored at the training sites, on {scored}. The run's `report.html` has the rest."
    for name, target_result in result.targets.items():
        yield f"### {_escape(name)}"
        yield _table(("Class", "Definition"), target_result.target.classes.items())
        label = "Figure, on synthetic data" if result.synthetic else "Figure"
        rows = ((each.name, each.text, each.remark) for each in opening(result, name))
        yield _table((label, "Value (95% interval)", "Remark"), rows)
        for remark in remarks(result, name):
            yield f"**{_escape(remark.text)}**" if remark.warns else _escape(remark.text)


def _members(model: Model, result: TaskResult) -> Iterator[str]:
    yield _table(
        ("Member", "Reads", "Network"),
        (
            (name, ", ".join(dict.fromkeys(member.inputs())), _networks(find(member, Backbone)))
            for name, member in model.members.items()
        ),
    )
    rules = [
        f"{target} is the {fusion.rule} of {_listed(fusion.members)}. An exam that lacks them all "
        "is answered by the other members."
        for target, fusion in model.fusions.items()
    ]
    rules += [
        f"{target}_decision is for the top band from an estimate of {threshold:g}."
        + _decision_rates(result, target)
        for target, threshold in model.thresholds.items()
    ]
    rules += [
        f"{t.name}_flag is for {_escape(flag_classes(t)[1])}, from {flag.threshold:.3g}. "
        + flag.claim()
        + _specificity(result, t.name)
        for t in model.targets
        if (flag := model.flags.get(t.name))
    ]
    rules += [
        f"Risks of {t.name} assume its training mix: "
        f"{_listed(f'{name} {share:.0%}' for name, share in zip(t.classes, mix, strict=True))}."
        for t in model.targets
        if (mix := model.prevalence.get(t.name))
    ]
    yield _bullets(rules)


def _decision_rates(result: TaskResult, target: str) -> str:
    rates = (
        each for each in opening(result, target) if each.name in ("sensitivity", "specificity")
    )
    return f" It had {' and '.join(f'{each.name} {each.text}' for each in rates)}."


def _specificity(result: TaskResult, target: str) -> str:
    point = result.analyses[target].operating_point
    if not isinstance(point, OperatingPoint):
        return ""
    specificity = estimate_text(point.specificity or point.found.specificity)
    return f" Its specificity on the scored patients was {specificity}."


def _privacy(result: TaskResult) -> Iterator[str]:
    if result.privacy:
        yield (
            f"Differential privacy was applied. {privacy_cost(result, result.privacy)} "
            f"{privacy_meaning(result, result.privacy)} It covers the model and every figure "
            "here, and counts are estimates."
        )
    else:
        yield (
            "No differential privacy was applied. Sites sent sums over patients, with at least "
            f"{result.minimum} patients to a class, and the folder holds no patient's record. But "
            "weights can betray whether a known eye was trained on, so share it only as the sites "
            "have agreed."
        )


def _limits(model: Model) -> Iterator[str]:
    limits = [
        "Other devices, settings, cameras and populations may do worse. Score it on your own "
        "labelled cases with `corneafed evaluate` first.",
        "It withholds an answer for most inputs of the wrong kind, but not for all. An eye with "
        "another disease gets one of its own classes.",
        "A heat map shows what a member used, and not where disease is.",
    ]
    if find(model, Backbone):
        limits.append("Pretrained weights in `backbones/` keep their publishers' licences.")
    yield _bullets(limits)


def _needs(model: Model) -> list[str]:
    return [f"**First install {_escape(listed(model.plugins))}.**"] if model.plugins else []


_LOADING = """\
It was written by corneafed {version}. The folder holds all its preprocessing, thresholds and \
weights, so predicting downloads nothing. With `MODEL` for this folder:

```
corneafed predict MODEL EXPORT --out predictions.csv
corneafed view MODEL
```

```python
import corneafed

rows = corneafed.load("MODEL").predict("EXPORT").rows
```"""


def _networks(backbones: Iterable[Backbone]) -> str:
    return ", ".join(dict.fromkeys(each.name for each in backbones))


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    lines = [header, ["---"] * len(header), *(map(_escape, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(_escape, names))


def _escape(text: object) -> str:
    """Return user-supplied text on one line, with Markdown escaped."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(str(text).split()))

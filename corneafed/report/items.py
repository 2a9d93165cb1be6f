"""Every table and chart of a run, by name, for both the report and the manuscript."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from corneafed.evaluation.analyses.scorecards import figure_names, scorecard
from corneafed.evaluation.results import (
    Analyses,
    Calibration,
    ClassResult,
    Detection,
    Estimate,
    NumberResult,
    OperatingPoint,
    Performance,
    Scorecard,
    Table,
    TaskResult,
    ValueGrid,
    Withheld,
)
from corneafed.report import charts, tables
from corneafed.report.approaches import approaches
from corneafed.report.charts import Chart
from corneafed.report.headline import why_withheld
from corneafed.report.tables import ReportTable, Row
from corneafed.report.wording import capitalised, stamp

Item = ReportTable | Chart
Drafts = dict[str, Item | None]

_KEPT_AT_SITE = Withheld(why="The site keeps its own figures.")


def target_items(run: TaskResult, name: str) -> dict[str, Item]:
    """The tables and charts of one target, in the report's order."""
    result, analyses = run.targets[name], run.analyses[name]
    why = Withheld(why=why_withheld(result)) if run.privacy else None
    by_class = result.ensemble.bands if isinstance(result, NumberResult) else result.ensemble
    drafts = _main(run, name, why) | {"classes": tables.classes_table(run, name, by_class, why)}
    if isinstance(result, NumberResult):
        drafts |= _of_numbers(result, analyses, run.minimum, why)
    else:
        drafts |= _of_classes(result, analyses, why)
    if isinstance(detection := analyses.detection, Detection):
        drafts["thresholds"] = tables.thresholds_table(detection, result.target)
        drafts["decision-curve"] = charts.decision_chart(detection)
    if isinstance(point := analyses.operating_point, OperatingPoint):
        drafts["operating-point"] = tables.operating_point_table(point, result.target)
    drafts |= _sites(run, name) | _subgroups(result, analyses) | _fusions(result)
    return stamped(drafts, stamp(run))


def exhibit_items(run: TaskResult) -> list[Item]:
    """What the task, the learner or a description adds to the report."""
    noisy = bool(run.privacy)
    drafts = {
        str(number): ReportTable.of(each, noisy=noisy)
        if isinstance(each, Table)
        else charts.line_chart(each)
        for number, each in enumerate(run.exhibits)
    }
    return list(stamped(drafts, stamp(run)).values())


def flow_table(run: TaskResult) -> ReportTable:
    """What became of every row of the exports."""
    flow, rows = run.flow, list[Row]()
    if run.privacy:
        rows += [("Usable", flow.patients)]
        rows += [
            (f"Scored for {name}", each.overall.patients) for name, each in run.targets.items()
        ]
        why = Withheld(why="")
        return ReportTable("Patient flow", ("", "Patients"), tables.private(rows, why))
    rows += [("In the exports", flow.rows)]
    rows += [(f"Left out: {reason}", count) for reason, count in flow.left_out.items()]
    rows += [("Usable", flow.cases)]
    for name in run.targets:
        rows += [(f"For {name}: {what}", count) for what, count in outcomes(run, name).items()]
    return ReportTable("Patient flow", ("", "Cases"), rows)


def outcomes(run: TaskResult, name: str) -> Mapping[str, int]:
    """What became of an exact run's usable cases. Releases up to 0.3.0 gave no causes."""
    scored = run.targets[name].overall.cases
    return run.flow.outcomes.get(name) or {"scored": scored, "not scored": run.flow.cases - scored}


def stamped(drafts: Mapping[str, Item | None], text: str) -> dict[str, Item]:
    """Drop the items that have nothing to show, and put `text` on the charts."""
    return {
        key: replace(item, stamp=text) if isinstance(item, Chart) else item
        for key, item in drafts.items()
        if item
    }


def _first(card: Scorecard | Estimate | Withheld | None) -> Estimate | None:
    if isinstance(card, Scorecard):
        return card.figures[0]
    return card if isinstance(card, Estimate) else None


def forest(
    title: str,
    result: ClassResult | NumberResult,
    rows: Sequence[tuple[str, *tuple[Scorecard | Estimate | Withheld | None, ...]]],
    series: tuple[str, ...] = ("",),
) -> Chart | None:
    """Plot the first figure of each row's cards, against the figure of guessing."""
    if isinstance(result, NumberResult):
        floor = result.overall.floor_mae
        reference = None if floor is None else ("the error of always guessing the mean", floor)
    else:
        reference = "chance", 1 / len(result.target.classes)
    return charts.forest_chart(
        title,
        capitalised(figure_names(result.target)[0]),
        [(name, tuple(map(_first, cards))) for name, *cards in rows],
        series=series,
        reference=reference,
    )


def _main(run: TaskResult, name: str, why: Withheld | None) -> Drafts:
    result, rows = run.targets[name], approaches(run, name)
    if not rows:
        return {}
    named = [(capitalised(approach), row) for approach, row in rows.items()]
    return {
        "main": tables.main_table(rows, result.target, why),
        "main-plot": forest("Alone and together", result, named),
    }


def _discrimination(title: str, performance: Performance, why: Withheld | None) -> Drafts:
    return {
        "confusion": tables.confusion_table(title, performance, why),
        "roc": charts.roc_by_class(performance),
        "precision-recall": charts.precision_chart(performance),
    }


def _of_classes(result: ClassResult, analyses: Analyses, why: Withheld | None) -> Drafts:
    drafts = _discrimination("Confusion matrix", result.ensemble, why)
    drafts["by-class"] = tables.by_class_table(result.ensemble, why)
    if isinstance(calibration := analyses.calibration, Calibration):
        drafts["calibration"] = tables.calibration_table(calibration)
        drafts["calibration-plot"] = charts.calibration_chart(calibration)
    if why:
        return drafts
    *_, last = classes = result.target.classes
    drafts["members"] = tables.members_table(
        "Members",
        result,
        f"The positive class is {last}."
        if len(classes) == 2
        else "Rates are means over the classes, each against the rest.",
    )
    for name, member in result.members.items():
        drafts[f"confusion of {name}"] = tables.confusion_table(name, member, None)
    for name, contrast in result.contrasts.items():
        drafts[f"contrast {name}"] = tables.members_table(
            capitalised(name),
            contrast,
            "Among these two classes only, deciding between the two. The second is the positive "
            "class.",
        )
    return drafts


def _of_numbers(
    result: NumberResult, analyses: Analyses, minimum: int, why: Withheld | None
) -> Drafts:
    grid, bands = analyses.grid, result.ensemble.bands
    return {
        **tables.number_tables(result, why),
        "agreement": charts.grid_chart(grid, minimum) if isinstance(grid, ValueGrid) else None,
        "bands": tables.confusion_table("Bands", bands, why),
        "by-class": tables.by_class_table(bands, why),
        **_discrimination("Decisions", result.ensemble.decision, why),
    }


def _sites(run: TaskResult, name: str) -> Drafts:
    result, analyses = run.targets[name], run.analyses[name]
    if len(run.sites) == 1 or isinstance(analyses.sites, Withheld):
        return {}
    names, series = figure_names(result.target), ("own site in training", "leave-one-site-out")
    header = ["", *map(capitalised, names)]
    columns: list[Mapping[str, Scorecard | None]] = [analyses.sites]
    overall: list[Scorecard | Withheld | None] = [scorecard(result.overall)]
    if isinstance(analyses.without_site, Scorecard):
        header += [f"Left out: {each}" for each in names]
        columns.append(analyses.each_without_site)
        overall.append(analyses.without_site)
    rows: list[tuple[str, *tuple[Scorecard | Withheld | None, ...]]] = [("All sites", *overall)]
    rows += [
        (site, *(each.get(site) or _KEPT_AT_SITE for each in columns)) for site in analyses.sites
    ]
    cells = [
        (site, *(n for card in cards for n in tables.figures_of(card))) for site, *cards in rows
    ]
    caption = (
        "A site's own figures leave it only if its policy opts in and it has "
        f"{max(run.minimum, 10)} patients of each class. They are rounded."
    )
    return {
        "sites": ReportTable("Sites", header, cells, caption, chosen=0),
        "sites-plot": forest("By site", result, rows, series if len(columns) > 1 else ("",)),
    }


def _subgroups(result: ClassResult | NumberResult, analyses: Analyses) -> Drafts:
    groups = [
        (f"{capitalised(factor)}: {name}", card)
        for factor, cards in analyses.subgroups.items()
        if isinstance(cards, dict)
        for name, card in cards.items()
    ]
    if not groups:
        return {}
    groups.insert(0, ("Everyone", scorecard(result.overall)))
    caption = "A subgroup's AUC comes from ten bins, which lowers it a little."
    caption = "" if result.target.numeric else caption
    return {
        "subgroups": tables.groups_table("Age and sex", groups, result.target, caption),
        "subgroups-plot": forest("By age and sex", result, groups),
    }


def _fusions(result: ClassResult | NumberResult) -> Drafts:
    """Each rule over the largest set of members, with the saved ensemble; and every candidate."""
    if len(candidates := result.candidates) < 2:
        return {}
    columns, criterion = (
        ({"mae": "MAE", "rmse": "RMSE"}, "squared error")
        if isinstance(result, NumberResult)
        else (
            {"accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy", "auc": "AUC"},
            "Brier score",
        )
    )
    saved, largest = result.fusion.with_sharpness(1), candidates[0].fusion.members

    def table(title: str, caption: str, *, every: bool) -> ReportTable:
        shown = [c for c in candidates if every or c.fusion == saved or c.fusion.members == largest]
        rows = [
            (", ".join(c.fusion.members), c.fusion.rule, *(getattr(c, name) for name in columns))
            for c in shown
        ]
        chosen = next((n for n, each in enumerate(shown) if each.fusion == saved), None)
        return ReportTable(title, ("Members", "Rule", *columns.values()), rows, caption, chosen)

    return {
        "fusion-rules": table(
            "Fusion rules",
            "Each rule over the largest set of members, and the saved ensemble in bold. Of "
            f"{len(candidates)} ensembles, the one with the lowest {criterion} was saved; each "
            "scored fold used the best on other folds.",
            every=False,
        ),
        "ensembles": table(
            f"All {len(candidates)} ensembles",
            "The best row is optimistic, being picked after the fact; the headline figures are "
            "not. A case with none of a row's members is fused from its others.",
            every=True,
        ),
    }

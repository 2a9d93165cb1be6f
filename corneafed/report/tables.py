"""The tables of a target's result, for the report and for the manuscript's CSV files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from corneafed.data.cases import Target
from corneafed.evaluation.analyses.scorecards import figure_names
from corneafed.evaluation.results import (
    Approach,
    ApproachResult,
    Calibration,
    Comparison,
    Detection,
    Estimate,
    NumberPerformance,
    NumberResult,
    OperatingPoint,
    Performance,
    Rates,
    Scorecard,
    Table,
    TaskResult,
    Withheld,
)
from corneafed.report.wording import capitalised, noise_range


class Noisy(int):
    """A count that holds noise, and so is shown as an estimate."""


class Difference(Estimate):
    """An estimate that is shown with its sign."""


Cell = str | int | float | Estimate | Withheld | None
Row = tuple[Cell, ...]

_RATES = ("Sensitivity", "Specificity", "PPV", "F1", "AUC")
_rates = attrgetter("sensitivity", "specificity", "precision", "f1", "auc")


@dataclass(frozen=True)
class ReportTable:
    """A table whose first column names its rows. Unlike `Table`, it is never stored."""

    title: str
    header: Sequence[str]
    rows: Sequence[Row]
    caption: str = ""
    chosen: int | None = None  # the row in bold
    shown: int | None = None  # the report prints only this many rows, and the CSV file all

    @classmethod
    def of(cls, table: Table, *, noisy: bool) -> "ReportTable":
        """Its caption gains the reasons for withholding. If `noisy`, so are its patient counts."""
        reasons = (cell.why for row in table.rows for cell in row if isinstance(cell, Withheld))
        caption = " ".join([table.caption, *(f"Withheld: {why}" for why in dict.fromkeys(reasons))])
        rows = [
            tuple(
                Noisy(cell) if noisy and name == "Patients" and isinstance(cell, int) else cell
                for name, cell in zip(table.header, row, strict=False)
            )
            for row in table.rows
        ]
        return cls(table.title, table.header, rows, caption.strip(), shown=table.shown)

    @property
    def worded(self) -> set[int]:
        """The positions of the columns that hold words, which are aligned left."""
        columns = zip(*self.rows[: self.shown], strict=False)
        return {n for n, column in enumerate(columns) if _holds_words(column)}


def _holds_words(column: Sequence[Cell]) -> bool:
    texts = [cell for cell in column if isinstance(cell, str)]
    has_figures = any(isinstance(cell, int | float | Estimate | Withheld) for cell in column)
    return not has_figures and any(text[:1].isalpha() for text in texts)


def private(rows: Iterable[Row], why: Withheld | None) -> list[Row]:
    """In a private run, which has a `why`, counts are noisy and an absent figure is withheld."""

    def marked(cell: Cell) -> Cell:
        return why if cell is None else Noisy(cell) if isinstance(cell, int) else cell

    return [tuple(map(marked, row)) if why else row for row in rows]


def main_table(
    rows: Mapping[str, ApproachResult | Withheld], target: Target, why: Withheld | None
) -> ReportTable:
    names = [capitalised(each) for each in figure_names(target)]
    paired = any(row.differences for row in rows.values() if isinstance(row, ApproachResult))
    columns = [part for name in names for part in (name, f"{name} difference")[: 1 + paired]]

    def cells(row: ApproachResult | Withheld) -> Row:
        if isinstance(row, Withheld):
            return ("not measured", *[""] * len(columns))
        changes: list[Cell] = [each and Difference(**dict(each)) for each in row.differences]
        pairs = zip(row.figures, changes or ["", ""], strict=True)
        return (*(cell for pair in pairs for cell in pair[: 1 + paired]), row.patients)

    differences = "A difference is from the federated model, on the cases that both answer. "
    return ReportTable(
        "Main table",
        ("", *columns, "Patients"),
        private(((capitalised(name), *cells(row)) for name, row in rows.items()), why),
        "Each patient is scored by a model that did not learn from them, and the counts are summed "
        f"over the sites. {differences if paired else ''}Intervals are 95%.",
        chosen=list(rows).index(Approach.FEDERATED),
    )


def classes_table(
    run: TaskResult, name: str, scored: Performance, why: Withheld | None
) -> ReportTable:
    trained = run.trained.get(name)
    rows = (
        (label, text, *([trained[label]] if trained else []), size)
        for (label, text), size in zip(
            run.targets[name].target.classes.items(), _class_sizes(scored, why), strict=True
        )
    )
    training = ["Patients in training"] if trained else []
    header = (f"Classes of {name}", "Definition", *training, "Cases scored")
    return ReportTable("Classes", header, private(rows, why))


def _class_sizes(performance: Performance, why: Withheld | None) -> list[int | None]:
    """Private runs up to 0.3.0 state no noise, and hold zeros for a class that they withheld."""
    empty = None if why and not performance.noise else 0
    return [sum(counts) or empty for counts in performance.confusion]


def confusion_table(
    title: str, performance: Performance, why: Withheld | None
) -> ReportTable | None:
    if why and performance.balanced_accuracy is None:
        return None
    rows = (
        (label, *([None] * len(counts) if size is None else counts))
        for label, counts, size in zip(
            performance.by_class, performance.confusion, _class_sizes(performance, why), strict=True
        )
    )
    caption = "Rows are labels; columns are predictions."
    if performance.noise:
        caption += f" Noise can move each count by about {noise_range(performance)}."
    return ReportTable(title, ("", *performance.by_class), private(rows, why), caption)


def by_class_table(performance: Performance, why: Withheld | None) -> ReportTable:
    by_class: Iterable[tuple[str, Rates]] = performance.by_class.items()
    rows = (
        (label, size, *_rates(rates))
        for (label, rates), size in zip(by_class, _class_sizes(performance, why), strict=True)
    )
    return ReportTable("Each class against the rest", ("", "Cases", *_RATES), private(rows, why))


def members_table(title: str, comparison: Comparison, caption: str) -> ReportTable:
    rows = [
        (name, each.cases, each.accuracy, each.balanced_accuracy, *_rates(each))
        for name, each in [("Ensemble", comparison.ensemble), *comparison.members.items()]
    ]
    header = ("", "Cases", "Accuracy", "Balanced accuracy", *_RATES)
    return ReportTable(title, header, rows, caption, chosen=0)


def number_tables(result: NumberResult, why: Withheld | None) -> dict[str, ReportTable]:
    """The ensemble beside its members: as estimates, as bands, and as a decision."""
    scorers: list[tuple[str, NumberPerformance]] = [("Ensemble", result.ensemble)]
    scorers += result.members.items()

    def table(title: str, header: Sequence[str], fields: str) -> ReportTable:
        rows = ((name, *attrgetter(*fields.split())(each)) for name, each in scorers)
        return ReportTable(title, ("", *header), private(rows, why), chosen=0)

    return {
        "errors": table(
            "Errors",
            ("Cases", "MAE", "Baseline MAE", "RMSE", "Baseline RMSE", "R²"),
            "errors.cases errors.mae errors.floor_mae errors.rmse errors.floor_rmse errors.r2",
        ),
        "members-bands": table(
            "Bands, by member",
            ("Balanced accuracy of the bands", "Accuracy", "Guessing the commonest band"),
            "bands.balanced_accuracy bands.accuracy bands.floor",
        ),
        "members-decisions": table(
            "Decisions, by member",
            ("Threshold", *_RATES),
            "threshold decision.sensitivity decision.specificity decision.precision decision.f1 "
            "decision.auc",
        ),
    }


def calibration_table(calibration: Calibration) -> ReportTable:
    rows = [
        (
            name,
            calibration.slope.get(name),
            calibration.intercept.get(name),
            calibration.prevalence[name],
            overall.risk,
            overall.observed,
        )
        for name, overall in calibration.overall.items()
    ]
    return ReportTable(
        "Calibration",
        ("", "Slope", "Intercept", "Share in training", "Mean predicted risk", "Observed share"),
        rows,
        "Perfect risks have a slope of 1 and an intercept of 0. A slope under 1 means that they "
        "are too extreme, and an intercept over 0 that they are too low.",
    )


def thresholds_table(detection: Detection, target: Target) -> ReportTable | None:
    if not detection.thresholds:
        return None
    score = (
        "estimate"
        if target.numeric
        else f"probability of not being {detection.negative}, with the classes equally common,"
    )
    return ReportTable(
        "Thresholds",
        ("Threshold", "Sensitivity", "Specificity", "PPV", "NPV"),
        [
            (f"{each.threshold:.3g}", each.sensitivity, each.specificity, each.ppv, each.npv)
            for each in detection.thresholds
        ],
        f"A case is flagged as {detection.positive} if its {score} reaches the threshold. PPV and "
        "NPV hold only for this mix of cases. A threshold picked from this table will do a little "
        "worse on new patients.",
    )


def operating_point_table(point: OperatingPoint, target: Target) -> ReportTable:
    found = point.found
    negative, _ = found.by_class.values()
    rates = found.sensitivity, found.specificity, found.precision, negative.precision
    header = ("", "Cases", "Sensitivity", "Specificity", "PPV", "NPV")
    return ReportTable("Operating point", header, [(f"{target.name}_flag", found.cases, *rates)])


def figures_of(card: Scorecard | Withheld | None) -> Row:
    return card.figures if isinstance(card, Scorecard) else (card, card)


def groups_table(
    title: str, groups: Sequence[tuple[str, Scorecard]], target: Target, caption: str
) -> ReportTable:
    header = ("", "Patients", *map(capitalised, figure_names(target)))
    rows = [(name, card.patients, *card.figures) for name, card in groups]
    return ReportTable(title, header, rows, caption, chosen=0)

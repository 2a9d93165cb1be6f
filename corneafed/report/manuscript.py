"""Writes a run's figures, tables and methods as separate files, ready for a paper."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import yaml

from corneafed.data.exports.csv_output import write_csv
from corneafed.evaluation.results import Estimate, TaskResult, Withheld
from corneafed.report.headline import opening
from corneafed.report.items import Item, exhibit_items, flow_table, target_items
from corneafed.report.page import render_template
from corneafed.report.tables import Cell, ReportTable
from corneafed.report.wording import WITHHELD, capitalised, identity, stamp

_DECIMALS = 6
_SYNTHETIC = (
    "Synthetic data. This run shows that the software works, and supports no clinical claim."
)
_TO_ADD = (
    "[Written from the run. Check it, and add what only you know: the setting, dates, devices, "
    "eligibility, reference standard, sample size, ethics approval and consent.]"
)


def write_manuscript(folder: Path, run: TaskResult) -> None:
    """Write each chart as SVG and PDF and each table as CSV, with their captions and a method."""
    write_items(
        folder, dict(_named_items(run)), heading=f"{run.title}. {identity(run)}.", mark=stamp(run)
    )
    (folder / "methods.txt").write_text(methods(run), "utf-8")
    if run.provenance.recipe:
        (folder / "recipe.yaml").write_text(run.provenance.recipe, "utf-8")


def write_items(folder: Path, items: Mapping[str, Item], *, heading: str, mark: str) -> None:
    """Write `items` as numbered files, listed in `captions.txt`. `mark` goes on each table."""
    from corneafed.report.drawing import draw

    folder.mkdir(parents=True, exist_ok=True)
    captions, numbers = [heading], Counter[str]()
    for name, item in items.items():
        kind = "table" if isinstance(item, ReportTable) else "figure"
        numbers[kind] += 1
        words = re.sub("[^a-z0-9]+", "-", name.lower())[:60].strip("-")
        stem = f"{kind}-{numbers[kind]:02}-{words}".rstrip("-")
        if isinstance(item, ReportTable):
            _write_table(folder / f"{stem}.csv", item, mark)
        else:
            (folder / f"{stem}.svg").write_bytes(draw(item).svg)
            (folder / f"{stem}.pdf").write_bytes(draw(item).pdf)
        sentences = (f"{item.title}.", item.caption, f"{mark}." if mark else "")
        captions.append(f"{stem}\n{' '.join(filter(None, sentences))}")
    (folder / "captions.txt").write_text("\n\n".join(captions) + "\n", "utf-8")


def methods(run: TaskResult) -> str:
    """A paragraph on how the run was done, for its authors to check and complete."""
    recipe = yaml.safe_load(run.provenance.recipe or "{}")
    text = render_template("methods.txt", run=run, learner=recipe.get("learner", {}))
    paragraphs = (_SYNTHETIC if run.synthetic else "", " ".join(text.split()), _TO_ADD)
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _named_items(run: TaskResult) -> Iterator[tuple[str, Item]]:
    yield "patient flow", flow_table(run)
    for target in run.targets:
        rows = [
            (capitalised(each.name), each.estimate or each.missing, each.remark)
            for each in opening(run, target)
        ]
        yield f"{target} headline", ReportTable("Headline figures", ("", "Value", "Remark"), rows)
        yield from ((f"{target} {key}", item) for key, item in target_items(run, target).items())
    titles = Counter[str]()
    for item in exhibit_items(run):
        titles[item.title] += 1
        yield item.title + (f" {titles[item.title]}" if titles[item.title] > 1 else ""), item


def _write_table(path: Path, table: ReportTable, mark: str) -> None:
    """A column of estimates becomes three of numbers: the value, and its interval's ends."""
    wide = {n for row in table.rows for n, cell in enumerate(row) if isinstance(cell, Estimate)}
    header = [
        part
        for n, name in enumerate(table.header)
        for part in (
            [name, f"{name}: 95% low", f"{name}: 95% high"] if n in wide else [name or "Name"]
        )
    ]
    rows = [
        [part for n, cell in enumerate(row) for part in _parts(cell)[: 3 if n in wide else 1]]
        for row in table.rows
    ]
    note = [mark] if mark else []
    write_csv(path, header + ["Note"] * len(note), (row + note for row in rows))


def _parts(cell: Cell) -> list[object]:
    if isinstance(cell, Estimate):
        return [round(each, _DECIMALS) or 0.0 for each in (cell.value, cell.low, cell.high)]
    if isinstance(cell, float):
        return [float(f"{cell:.{_DECIMALS}g}"), None, None]
    return [WITHHELD if isinstance(cell, Withheld) else cell, None, None]

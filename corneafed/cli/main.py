"""The `corneafed` command. Each subcommand imports what it needs, so that help is instant."""

import io
import os
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from corneafed.cli import client, server
from corneafed.cli.console import open_page
from corneafed.cli.options import STATE_VARIABLE, StrictGroup
from corneafed.cli.terminal import (
    console,
    errors,
    progress_bars,
    summarise,
    summarise_check,
    summarise_comparison,
)
from corneafed.common.errors import CorneafedError, InputError
from corneafed.common.processes import importing
from corneafed.common.version import VERSION

app = typer.Typer(
    cls=StrictGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(server.app, name="server", cls=StrictGroup)
app.add_typer(client.app, name="client", cls=StrictGroup)
app.command("console")(open_page)

Seed = Annotated[int, Option(min=0, help="Fixes the split, the folds and any synthetic data.")]
Network = Annotated[
    bool, Option("--network", help="Use real Flower processes, with TLS on loopback.")
]
Mistakes = Annotated[
    bool,
    Option("--mistakes", help="List misclassified cases by id, with heat maps, in local reports."),
]


def _show_version(wanted: bool) -> None:
    if wanted:
        console.print(VERSION)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Federated learning for the cornea. For research use."""


@app.command()
def demo(
    out: Annotated[Path | None, Option(help="A new folder. [default: runs/demo-TIME]")] = None,
    seed: Seed = 0,
    network: Network = False,
) -> None:
    """Train every task on synthetic hospitals, and write one report."""
    from corneafed.simulation.demo import demo

    out = out or Path("runs") / time.strftime("demo-%Y%m%d-%H%M%S")
    with progress_bars() as progress:
        result = demo(out, seed=seed, network=network, progress=progress)
    summarise(result, out)


@app.command()
def check(
    task: str,
    export: Annotated[Path, Argument(help="An export, or its site file.")],
    out: Annotated[
        Path | None, Option(help="A new HTML file. [default: in the cache folder]")
    ] = None,
    values: Annotated[
        Path | None, Option(help="A new CSV file, for every number that was read or measured.")
    ] = None,
    draft: Annotated[
        Path | None,
        Option(help="A new site file, for any guesses. [default: in the cache folder]"),
    ] = None,
    job: Annotated[
        Path | None, Option(help="Read it as this job file would, which may declare the task.")
    ] = None,
    unlabelled: Annotated[
        bool, Option("--unlabelled", help="Read it as predict does, with no patients or labels.")
    ] = False,
) -> None:
    """Show what an export holds, what is left out and what is wrong. Nothing is sent anywhere."""
    from corneafed import api
    from corneafed.cli.site_draft import offer_draft
    from corneafed.inference.check.page import refuse_unless_new, write_page
    from corneafed.inference.check.values import write_values

    for path in filter(None, (out, values, draft)):
        refuse_unless_new(path, api.export_settings(task, export).folder)
    with progress_bars() as progress:
        inspection = api.check(task, export, job=job, labelled=not unlabelled, progress=progress)
    summarise_check(inspection)
    console.print(f"\nContact sheet and findings: {write_page(inspection, out)}")
    if values:
        write_values(inspection, values)
        console.print(f"Values: {values}")
    offer_draft(inspection, export, draft)
    if inspection.export.problems:
        raise typer.Exit(2)


@app.command()
def simulate(
    task: Annotated[str, Argument(metavar="TASK|JOB.yaml")],
    out: Annotated[Path, Option(help="A new folder for the report, the metrics and the model.")],
    data: Annotated[
        list[Path] | None,
        Option(help="The export to split, or its site file. Given several times, each is a site."),
    ] = None,
    site: Annotated[list[Path] | None, Option(help="A job's site file; one for each site.")] = None,
    sites: Annotated[int | None, Option(help="How many sites to split over. [default: 4]")] = None,
    skew: Annotated[
        float | None, Option(help="Dirichlet concentration; lower is more uneven. [default: 0.5]")
    ] = None,
    split_by: Annotated[
        str | None, Option(metavar="COLUMN", help="Make a site of each value in this column.")
    ] = None,
    recipe: Annotated[str | None, Option(help="A recipe's name or file. [default: fast]")] = None,
    epsilon: Annotated[
        float | None, Option(help="Train with differential privacy: the whole run's ε.")
    ] = None,
    delta: Annotated[float | None, Option(help="The whole run's δ. [default: 1e-05]")] = None,
    seed: Seed = 0,
    network: Network = False,
    mistakes: Mistakes = False,
    pooled: Annotated[
        bool,
        Option("--pooled", help="Train on the pooled data too, even if that doubles the time."),
    ] = False,
) -> None:
    """Run a federation on this machine: one export split over sites, or a job with site files."""
    with importing():
        from corneafed import api
        from corneafed.studies.recipes import DEFAULT

    with progress_bars() as progress:
        if site and (data, sites, skew, split_by, recipe, epsilon, delta) == (None,) * 7:
            result = api.simulate_job(
                task,
                site,
                out,
                seed=seed,
                network=network,
                mistakes=mistakes,
                pooled=pooled,
                progress=progress,
            )
        elif data and not site:
            result = api.simulate(
                task,
                data,
                out,
                sites=sites,
                skew=skew,
                split_by=split_by,
                recipe=recipe or DEFAULT,
                epsilon=epsilon,
                delta=delta,
                seed=seed,
                network=network,
                mistakes=mistakes,
                pooled=pooled,
                progress=progress,
            )
        else:
            raise InputError(
                "Give a task with --data (and --sites, --split-by, --recipe or --epsilon if you "
                "wish), or a job file, which states its own privacy, with --data or with a --site "
                "for each site."
            )
    summarise(result, out)


@app.command()
def compare(
    runs: Annotated[list[Path], Argument(metavar="RUN RUN...", help="Folders of finished runs.")],
    out: Annotated[Path, Option(help="A new folder for the page, its tables and its figures.")],
) -> None:
    """Put runs side by side: recipes, values of ε or versions."""
    from corneafed import api

    summarise_comparison(api.compare(runs, out), out)


@app.command()
def predict(
    model: Annotated[Path, Argument(help="The model folder of a run.")],
    export: Annotated[Path, Argument(help="An export, or its site file. It needs no labels.")],
    out: Annotated[Path, Option(help="A new CSV file.")],
) -> None:
    """Apply a trained model to an export. Nothing is sent anywhere."""
    from corneafed import api
    from corneafed.data.exports.csv_output import write_csv
    from corneafed.inference.prediction import REMARK, UNFAMILIAR
    from corneafed.studies.model_origin import ModelOrigin

    if out.exists():
        raise InputError(f"{out} already exists. Name a new file.")
    loaded = api.load(model)
    if origin := str(ModelOrigin.load(loaded.folder)):
        console.print(origin)
    with progress_bars() as progress:
        predictions = loaded.predict(export, progress=progress)
    rows = predictions.rows
    write_csv(out, list(rows[0]), (list(row.values()) for row in rows))
    for case in predictions.left_out:
        errors.print(f"{case.origin}: left out, {case.reason}")
    for warning in predictions.warnings:
        errors.print(str(warning))
    votes = predictions.votes
    answered = [index for index, reason in enumerate(votes.withheld) if not reason]
    if partly := sum(bool(votes.rejected[each] or rows[each].get(UNFAMILIAR)) for each in answered):
        errors.print(
            f"{partly} cases were answered without an input that was unusable or unfamiliar. The "
            f"columns `{REMARK}` and `{UNFAMILIAR}` name it."
        )
    if reasons := Counter(filter(None, votes.withheld)):
        errors.print(f"{reasons.total()} of {len(rows)} cases got no answer; `{REMARK}` says why:")
        for reason, count in reasons.most_common(10):
            errors.print(f"  {count}: {reason}")
    console.print(f"Wrote {len(rows)} predictions to {out}")


@app.command()
def evaluate(
    model: Annotated[Path, Argument(help="The model folder of a run.")],
    export: Annotated[Path, Argument(help="A labelled export, or its site file.")],
    out: Annotated[Path, Option(help="A new folder for the report and the metrics.")],
    state: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Your site's state folder, to leave out the patients who trained the model. "
            f"[default: {STATE_VARIABLE}, if that is a site's]",
        ),
    ] = None,
    mistakes: Mistakes = False,
) -> None:
    """Validate a trained model on new patients. Nothing is sent anywhere."""
    from corneafed import api
    from corneafed.client.state import SiteState

    # The variable may name a coordinator's folder, or one that has not been made yet.
    if not state and (named := os.environ.get(STATE_VARIABLE)) and SiteState(Path(named)).exists():
        state = Path(named)
    with progress_bars() as progress:
        result = api.evaluate(model, export, out, state=state, mistakes=mistakes, progress=progress)
    summarise(result, out)


@app.command()
def view(
    model: Annotated[Path, Argument(help="The model folder of a run.")],
    site: Annotated[Path | None, Option(help="Your site file, for its device settings.")] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page.")] = True,
) -> None:
    """Try a model on one exam at a time, in a page on this machine. Nothing is stored."""
    import webbrowser

    from corneafed import api

    with api.load(model, site=site).viewer(port=port) as viewer, suppress(KeyboardInterrupt):
        console.print(f"The page is at {viewer.url}\nPress Ctrl+C to stop.")
        if browser:
            threading.Thread(target=webbrowser.open, args=[viewer.url], daemon=True).start()
        viewer.serve_forever()


def main() -> None:
    """Run the command. Bad input exits with status 2, and any other expected failure with 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # users' text may not fit a Windows code page
    try:
        app(prog_name="corneafed")
    except (CorneafedError, OSError) as error:
        errors.print(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)

"""The last fit: after the held-out folds have served, a run sums once more, over all patients."""

from dataclasses import replace

from corneafed.data.folds import FoldScheme
from corneafed.evaluation.interfaces import FitContext
from corneafed.evaluation.predictions import PREDICTIONS
from corneafed.features.encoders import FEATURES
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.minimum.coordinator import suppress_small_cells
from corneafed.federation.minimum.history import HISTORY
from corneafed.federation.minimum.removals import OFFERED, Removal, remove
from corneafed.federation.query import Aggregator, Notice
from corneafed.federation.site_context import SiteContext


class BeginLastFit(Notice):
    """Has sites train on every fold from now on.

    The difference between the two fits' sums covers the held-out patients. So the first fit counts
    as an earlier run, and nothing more is summed until the minimum has been applied again.
    Unless a tuned network has to be scored, what the minimum did for fewer patients is undone.
    """

    kind = "begin_last_fit"

    holds_out: bool  # whether only the held-out folds can still be scored

    def apply(self, site: SiteContext) -> None:
        if site.first_fit is not None or not site.cleared:
            raise RefusedError(Refusal.REPEATED)
        # All that passed is recorded, since a resumed run could yet sum it over the first folds.
        site.summed |= site.cleared
        if history := site.state.get(HISTORY):
            history.record(site)
            history.begin_last_fit()
        site.first_fit, site.summed = site.summed, set()
        site.cleared, site.large_enough = set(), set()
        site.folding = FoldScheme(holds_out=self.holds_out, last_fit=True)
        site.replace(site.cases)
        if site.folding.starts_over and (offered := site.state.get(OFFERED)):
            offered.restore(site)
            # They stay out, or the two fits' difference could change by a few between runs.
            waiting = {patient for patient, _ in history.held_back} if history else set()
            remove(site, (case.patient in waiting for case in site.cases), Removal.HELD_BACK)
        for key in (FEATURES, PREDICTIONS):  # their rows would not fit if a case were held back
            site.state.discard(key)


def begin_last_fit(aggregator: Aggregator, context: FitContext, *, holds_out: bool) -> FitContext:
    """Take the held-out folds in, and return the context of a fit on all that pass the minimum.

    With `holds_out` the classes stay as they are, and its counts hold only the notes that are new.
    """
    before, folding = context.cell_counts, FoldScheme(holds_out=holds_out, last_fit=True)
    aggregator.notify(BeginLastFit(holds_out=holds_out))
    if folding.starts_over:
        assert context.apply_minimum
        return replace(context, cell_counts=context.apply_minimum(), folding=folding)
    counts = suppress_small_cells(
        aggregator, before.targets, before.of[1:], minimum=before.minimum, keep_classes=True
    )
    notes = tuple(note for note in counts.notes if note not in before.notes)
    counts = replace(counts, renamed=before.renamed, notes=notes)
    return replace(context, cell_counts=counts, folding=folding)

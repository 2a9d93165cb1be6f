"""Concatenating the features of several encoders.

Two Gram matrices that overlap could single out a patient, so members that have a part in common are
all solved from the moments of one `Joined`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.data.cases import Case
from corneafed.features.encoders import Encoder
from corneafed.features.explanation.heat import Evidence, Explanation
from corneafed.federation.minimum.site import lacking
from corneafed.federation.site_context import SiteContext


class Joined(Encoder):
    """An encoder whose features are those of its parts, concatenated."""

    kind = "joined"

    parts: tuple[Encoder, ...] = Field(min_length=2)

    def inputs(self) -> tuple[str, ...]:
        return tuple(name for part in self.parts for name in part.inputs())

    def counted(self) -> tuple[str, ...]:
        """The inputs, and also the absence of each part.

        With a wide part, the Gram matrix also reveals the sums of the patients who lack that part.
        """
        return (*self.inputs(), *(lacking(part.inputs()) for part in parts_of(self)))

    def encode(self, cases: Sequence[Case], resources: Resources) -> Floats:
        return np.hstack([part.encode(cases, resources) for part in parts_of(self)])

    def explain(self, case: Case, resources: Resources, evidence: Evidence) -> list[Explanation]:
        return explain_side_by_side(
            parts_of(self), case, resources, lambda rows: evidence(np.hstack(rows))
        )

    def at(self, site: SiteContext) -> Floats:
        return np.hstack([part.at(site) for part in parts_of(self)])


def explain_side_by_side(
    parts: Sequence[Encoder],
    case: Case,
    resources: Resources,
    evidence: Callable[[Sequence[Floats]], Mapping[str, Floats]],
) -> list[Explanation]:
    """Explain each part, with the other parts' features held fixed.

    `evidence` takes one array `(rows, features)` for each part.
    """
    fixed = [part.encode([case], resources) for part in parts]

    def with_only(changed: int, rows: Floats) -> Mapping[str, Floats]:
        return evidence(
            [rows if n == changed else row.repeat(len(rows), axis=0) for n, row in enumerate(fixed)]
        )

    return [
        explanation
        for number, part in enumerate(parts)
        for explanation in part.explain(case, resources, partial(with_only, number))
    ]


def parts_of(*encoders: Encoder) -> list[Encoder]:
    """The distinct encoders that these are made of, in order."""
    parts: list[Encoder] = []
    for encoder in encoders:
        leaves = parts_of(*encoder.parts) if isinstance(encoder, Joined) else [encoder]
        parts += [part for part in leaves if part not in parts]
    return parts


def merge_overlapping(encoders: Iterable[Encoder]) -> list[Encoder]:
    """Join the encoders that share a part, so that each lies within one of a disjoint set."""
    groups: list[list[Encoder]] = []
    for encoder in encoders:
        parts = parts_of(encoder)
        overlapping = [group for group in groups if any(part in parts for part in group)]
        groups = [group for group in groups if group not in overlapping]
        groups.append(parts_of(*(part for group in overlapping for part in group), *parts))
    return [Joined(parts=tuple(group)) if len(group) > 1 else group[0] for group in groups]

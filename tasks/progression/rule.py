"""Derives an eye's label from its Kmax over time, or the reason why it has none."""

import calendar
import datetime
from collections.abc import Mapping
from typing import Self

from pydantic import Field, model_validator

from corneafed.tasks.base import TaskRules

STABLE, PROGRESSIVE = "stable", "progressive"

NO_BASELINE = "no Kmax at the first visit"
CROSS_LINKED = "cross-linked before an outcome"
OPERATED = "operated on before an outcome"
UNCONFIRMED = "a rise that no later visit confirms"
LATE_RISE = "a rise first seen after the horizon"
SHORT = "too little follow-up"
UNDECIDED = (NO_BASELINE, CROSS_LINKED, OPERATED, UNCONFIRMED, LATE_RISE, SHORT)

_ROUNDING = 1e-6  # in binary, 64.1 less 63.1 falls just short of 1


class KmaxRule(TaskRules):
    """An eye is progressive if its Kmax rises by `rise` dioptres within `horizon_months`.

    It is stable after `follow_up_months` with no such rise. With `confirm`, the next visit must
    show the rise too.
    """

    kind = "kmax_rise"

    rise: float = Field(1.0, gt=0, le=20)  # dioptres
    horizon_months: int = Field(24, ge=1, le=240)
    follow_up_months: int = Field(12, ge=1)
    confirm: bool = False

    @model_validator(mode="after")
    def _follow_up_fits_the_horizon(self) -> Self:
        if self.follow_up_months > self.horizon_months:
            raise ValueError(
                f"follow_up_months ({self.follow_up_months}) cannot be more than "
                f"horizon_months ({self.horizon_months})"
            )
        return self

    def notes(self) -> tuple[str, ...]:
        confirmed = ", and again at the next visit" if self.confirm else ""
        return (
            f"Unless its site gave a label, an eye is progressive if Kmax was {self.rise:g} D or "
            f"more above the first visit's within {self.horizon_months} months{confirmed}. It is "
            f"stable if not, after at least {self.follow_up_months} months of follow-up.",
            "Eyes cross-linked before an outcome have no label. Clinicians treat those they expect "
            "to get worse, so the more of them were left out, the milder the cohort that remains.",
        )

    def outcome(
        self,
        first: datetime.date,
        kmax: Mapping[datetime.date, float],
        stops: Mapping[str, datetime.date],
    ) -> str:
        """Returns `STABLE`, `PROGRESSIVE`, or one of the reasons in `UNDECIDED` or `stops`.

        `stops` maps the reason for each event that ends follow-up to its day. An exam on that very
        day counts, since it was taken before the operation.
        """
        if first not in kmax:
            return NO_BASELINE
        horizon = months_after(first, self.horizon_months)
        stop = min(stops, key=stops.__getitem__, default=None)
        days = sorted(day for day in kmax if day > first and (not stop or day <= stops[stop]))
        risen = [kmax[day] - kmax[first] >= self.rise - _ROUNDING for day in days]

        enough, followed = months_after(first, self.follow_up_months), False
        for day, up, up_next in zip(days, risen, [*risen[1:], None], strict=False):
            followed |= not up and day >= enough
            if day > horizon:
                # A later visit can show that Kmax stayed down, but cannot date a rise.
                return STABLE if followed else LATE_RISE
            if up and (up_next or not self.confirm):
                return PROGRESSIVE
            if up and up_next is None:
                return stop or UNCONFIRMED
        return STABLE if followed else stop or SHORT


def months_after(date: datetime.date, months: int) -> datetime.date:
    year, month = divmod(12 * date.year + date.month - 1 + months, 12)
    return datetime.date(year, month + 1, min(date.day, calendar.monthrange(year, month + 1)[1]))

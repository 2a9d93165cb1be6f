"""Sums for the table of baseline characteristics. No extreme or other single value is sent."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.data.cases import Case
from corneafed.features.encoders import Columns
from corneafed.federation.contributions import Contributions, Products, powers
from corneafed.federation.minimum.site import reopen
from corneafed.federation.query import Notice, Statistic
from corneafed.federation.site_context import SiteContext

AGE, SEX = "age", "sex"  # as a number, sex is 1 for female and 0 for male


class AsInputs(Notice):
    """Makes age, sex and numeric labels inputs, so that the minimum covers them too."""

    kind = "as_inputs"
    dp_safe = True

    def apply(self, site: SiteContext) -> None:
        for name in (AGE, SEX, *site.targets):
            reopen(site, name)
        site.replace([replace(case, numbers=_numbers(case)) for case in site.cases])


class SumNumbers(Statistic[Floats]):
    """The count, sum and sum of squares of each column by class: `(3, columns, classes)`.

    An image input is treated as a column that is missing for every case.
    """

    kind = "sum_numbers"
    wide = True

    target: str
    numbers: Columns

    def inputs(self) -> Collection[str]:
        return self.numbers.inputs()

    def once(self) -> str:
        return self.kind

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        cases = site.training & site.labelled(self.target)
        values, size = self.numbers.at(site)[cases], len(site.targets[self.target].classes)
        classes = np.eye(size)[site.classes(self.target)[cases]]
        return [Products(site.patients[cases], each, classes) for each in powers(values)]

    def read(self, totals: Sequence[Floats]) -> Floats:
        return np.stack(totals)


def _numbers(case: Case) -> dict[str, float]:
    demographics = {AGE: case.age, SEX: None if case.sex is None else float(case.sex == "female")}
    numbers = {**case.numbers, **case.values, **demographics}
    return {name: value for name, value in numbers.items() if value is not None}

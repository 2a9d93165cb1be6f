"""The queries and scorers of the analyses, for a site's registry."""

from corneafed.evaluation.analyses.calibration import CountPrevalence, Risks
from corneafed.evaluation.analyses.grid import CountGrid
from corneafed.evaluation.analyses.operating_point import CountPositives, ThresholdedSlice
from corneafed.evaluation.analyses.sites import SiteFigures, WithoutSite
from corneafed.evaluation.analyses.subgroups import CheckGroups, CountGroups, Within
from corneafed.evaluation.case_outcomes import CountCaseOutcomes

ANALYSES = (
    CountCaseOutcomes,
    *(CountPrevalence, Risks, CountPositives, ThresholdedSlice, CountGrid),
    *(SiteFigures, WithoutSite, CountGroups, CheckGroups, Within),
)

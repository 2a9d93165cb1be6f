"""The queries and scorers of the analyses, for a site's registry."""

from corneafed.evaluation.analyses.alone import Alone, CheckAlone, CountAlone
from corneafed.evaluation.analyses.calibration import CountPrevalence, Risks
from corneafed.evaluation.analyses.detection import CountFlagged
from corneafed.evaluation.analyses.grid import CountGrid
from corneafed.evaluation.analyses.mix_ups import CountMixUps
from corneafed.evaluation.analyses.operating_point import CountPositives, ThresholdedSlice
from corneafed.evaluation.analyses.paired import Alongside, PairedErrors, PairedInfluence
from corneafed.evaluation.analyses.recalibration import RefineCalibration
from corneafed.evaluation.analyses.sites import SiteFigures, WithoutSite
from corneafed.evaluation.analyses.subgroups import CheckGroups, CountGroups, Within
from corneafed.evaluation.case_outcomes import CountCaseOutcomes

ANALYSES = (
    *(CountCaseOutcomes, CountFlagged, RefineCalibration),
    *(Alone, CountAlone, CheckAlone, Alongside, PairedInfluence, PairedErrors),
    *(CountPrevalence, Risks, CountPositives, ThresholdedSlice, CountGrid),
    *(SiteFigures, WithoutSite, CountMixUps, CountGroups, CheckGroups, Within),
)

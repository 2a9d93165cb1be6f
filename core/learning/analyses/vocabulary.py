from core.learning.analyses.calibration import CountMix, Risks
from core.learning.analyses.flagging import CountConcern, Flagging
from core.learning.analyses.grid import CountGrid
from core.learning.analyses.sites import OwnFigures, WithoutSite
from core.learning.analyses.subgroups import CheckGroups, CountGroups, Within

ANALYSES = (
    *(CountMix, Risks, CountConcern, Flagging, CountGrid),
    *(OwnFigures, WithoutSite, CountGroups, CheckGroups, Within),
)

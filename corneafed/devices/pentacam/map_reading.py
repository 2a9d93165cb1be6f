"""What reading a map or a whole screen gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from corneafed.common.arrays import Floats
from corneafed.data.cases import Eye


class UnreadableError(ValueError):
    """Says why a map's values cannot be trusted, as a clause. The file itself may be sound."""


@dataclass(frozen=True)
class Reading:
    """The values in one file. It depends on that file, and on no other."""

    # By map: (141, 141) on `topography`'s grid, in D or µm, and NaN where nothing is shown.
    maps: Mapping[str, Floats] = field(default_factory=dict)
    indices: Mapping[str, float] = field(default_factory=dict)  # named as in `INDICES`
    eye: Eye | None = None
    failed_quality: str | None = None  # the device's own words, where they are not "OK"
    failures: Mapping[str, str] = field(default_factory=dict)  # by map or index: why it is absent

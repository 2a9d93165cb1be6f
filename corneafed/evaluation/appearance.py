"""What a model's training pictures looked like, so that it can tell a picture that is unlike them.

Only each feature's pooled mean and standard deviation are kept, rounded.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

import numpy as np

from corneafed.common.arrays import Bools, Floats
from corneafed.common.resources import Resources
from corneafed.common.spec import Spec
from corneafed.data.cases import Case, ImageInput
from corneafed.evaluation.interfaces import FitContext
from corneafed.features.encoders import ImageEncoder
from corneafed.features.scaler import Scaler
from corneafed.federation.contributions import Contributions, Rows, by_patient
from corneafed.federation.query import Aggregator, Statistic
from corneafed.federation.site_context import SiteContext

_SIZE, _CELLS, _LEVELS = 60, 6, 4
_LAYOUT = 3 * _CELLS**2  # the first features
_LEAST_SPREAD = 0.04  # of features that run from 0 to 1
# The root mean square of a picture's standardised features, which is 1 for a usual one.
_FAMILIAR_WITHIN = 2.2
_EXCHANGED_BELOW = 0.85  # two pictures' squared distances if exchanged, over those as given


class ColourLayout(ImageEncoder):
    """The colours of a coarse grid, then the square root of each coarse colour's share."""

    kind = "colour_layout"

    def extract(self, images: Sequence[ImageInput], resources: Resources) -> Floats:
        pixels = np.stack([each.pixels(_SIZE) for each in images])
        cell = _SIZE // _CELLS
        layout = pixels.reshape(-1, _CELLS, cell, _CELLS, cell, 3).mean(axis=(2, 4)) / 255
        colours = (pixels // (256 // _LEVELS)) @ _LEVELS ** np.arange(3)
        counts = [np.bincount(each.ravel(), minlength=_LEVELS**3) for each in colours]
        return np.hstack([layout.reshape(len(pixels), -1), np.sqrt(counts) / _SIZE])


class Appearance(Spec):
    """How one input's pictures looked in training."""

    scaler: Scaler
    # An input that was read off nearly all of them. A picture that lacks it is unlike them.
    read_as: str | None = None

    def squared_distances(self, features: Floats) -> Floats:
        """Of each row of `(cases, features)` from the usual one, in layout or in colours."""
        spread = np.maximum(self.scaler.spread, _LEAST_SPREAD)
        parts = np.hsplit(np.square((features - self.scaler.mean) / spread), [_LAYOUT])
        return np.max([part.mean(axis=1) for part in parts], axis=0)


def unlike_training(
    appearances: Mapping[str, Appearance], cases: Sequence[Case], resources: Resources
) -> dict[str, Bools]:
    """By input, a mask `(cases,)` of those that have the picture, and in which it is unfamiliar."""
    features = {name: ColourLayout(picture=name).encode(cases, resources) for name in appearances}
    squares, unlike = {}, {}
    for name, appearance in appearances.items():
        squares[name] = appearance.squared_distances(features[name])
        unread = [c.has(name) and not c.has(appearance.read_as or name) for c in cases]
        unlike[name] = (squares[name] > _FAMILIAR_WITHIN**2) | np.array(unread, dtype=bool)
    for pair in combinations(appearances, 2):
        crossed = sum(appearances[a].squared_distances(features[b]) for a, b in (pair, pair[::-1]))
        for name in pair:
            unlike[name] |= crossed < _EXCHANGED_BELOW * sum(squares[each] for each in pair)
    return unlike


class CountColours(Statistic[Floats]):
    """Counts the training patients in whose pictures each feature is not zero."""

    kind = "count_colours"

    picture: str

    def inputs(self) -> Collection[str]:
        return (self.picture,)

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        present = ColourLayout(picture=self.picture).at(site)[site.training] > 0
        patients, pictures = by_patient(site.patients[site.training], present.astype(float))
        return [Rows(patients, np.sign(pictures))]

    def read(self, totals: Sequence[Floats]) -> Floats:
        return np.rint(totals[0])


class SumAppearance(Statistic[Scaler]):
    """Counts, sums and squares of the training pictures' colours and layout.

    A colour that fewer patients have than the minimum is taken to be absent.
    """

    kind = "sum_appearance"

    picture: str
    patients: Floats  # from `CountColours`

    def inputs(self) -> Collection[str]:
        return (self.picture,)

    def once(self) -> str:
        return f"{self.kind} of {self.picture}"

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        features = ColourLayout(picture=self.picture).at(site) * (self.patients >= site.minimum)
        used = site.training & ~np.isnan(features[:, 0])
        return [Rows(site.patients[used], features[used] ** power) for power in range(3)]

    def read(self, totals: Sequence[Floats]) -> Scaler:
        counts, sums, squares = totals
        mean = sums / np.maximum(counts, 1)
        variance = np.maximum(squares / np.maximum(counts, 1) - mean**2, 0)
        return Scaler(mean=mean, spread=np.maximum(np.sqrt(variance), _LEAST_SPREAD)).coarse()


def learn_appearances(
    aggregator: Aggregator,
    context: FitContext,
    pictures: Sequence[str],
    read_as: Mapping[str, str],
) -> dict[str, Appearance]:
    """By input, for those of `pictures`. `read_as` names the input that is read off each."""
    counts, target = context.cell_counts, context.targets[0].name

    def always_read(picture: str) -> str | None:
        if (name := read_as.get(picture)) is None or not {name, picture} <= {*counts.of}:
            return None
        given, read = (counts.patients(target, each).sum() for each in (picture, name))
        return name if given - read < max(counts.minimum, 0.03 * given) else None

    colours = aggregator.sum_many({name: CountColours(picture=name) for name in pictures})
    scalers = aggregator.sum_many(
        {name: SumAppearance(picture=name, patients=each) for name, each in colours.items()}
    )
    return {name: Appearance(scaler=it, read_as=always_read(name)) for name, it in scalers.items()}

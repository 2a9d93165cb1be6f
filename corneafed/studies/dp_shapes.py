"""Checks the arrays that a private run sends to a site, before any meets a patient.

An array of another shape could broadcast against the cases, or be indexed by them. It would then
fail only at a site of a certain size, or with a certain patient, and the failure would tell.
"""

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.spec import Spec
from corneafed.data.cases import Target
from corneafed.data.folds import FOLDS
from corneafed.evaluation.bands import BandSlice
from corneafed.evaluation.ensemble import DerivedOutputs
from corneafed.evaluation.fusion import Fusion
from corneafed.features.encoders import Encoder
from corneafed.features.scaler import Scaler
from corneafed.federation.site_context import SiteContext
from corneafed.learners.dp_linear.heads import ProjectedMember
from corneafed.learners.dp_linear.projection import ClippedProjection, Projection
from corneafed.learners.dp_linear.queries import SumGradients
from corneafed.learners.dp_linear.standardiser import Standardiser
from corneafed.learners.gradient.architecture import ModelSpec
from corneafed.learners.gradient.classifiers import Perceptron
from corneafed.learners.gradient.dp_finetune import ProjectedHead
from corneafed.learners.gradient.examples import TrainConfig
from corneafed.learners.gradient.queries import LoadWeights

_WORST_CONDITION = 1e5  # of a whitening matrix, so that any pattern of gaps can be solved for


def well_formed(value: object, site: SiteContext) -> bool:
    """Whether everything in a step has the one shape that the study gives it.

    It reads only the site's targets and resources, never its cases. An array that no rule here
    covers is refused.
    """
    match value:
        case Encoder():
            return value.well_formed(site.resources)
        case Spec():
            fields = (each for _, each in value if not _holds_arrays(each))
            return all(well_formed(each, site) for each in fields) and _fits(value, site)
        case dict():
            return all(well_formed(each, site) for each in value.values())
        case (Fusion(), *_):
            return len(value) == FOLDS
        case tuple() | list():
            return all(well_formed(each, site) for each in value)
    return not isinstance(value, np.ndarray)


def _holds_arrays(value: object) -> bool:
    values = value.values() if isinstance(value, dict) else [value]
    return any(isinstance(each, np.ndarray) for each in values)


def _fits(spec: Spec, site: SiteContext) -> bool:
    """Check the arrays that `spec` itself holds. Its other fields have passed already."""
    match spec:
        case Projection():
            features, axes = _width(spec.encoder, site), spec.centre.size
            reach = spec.reach if isinstance(spec, ClippedProjection) else None
            return (
                _shaped(spec.axes, features, axes)
                and _shaped(spec.centre, axes)
                and all(each is None or _shaped(each, features) for each in (spec.mean, reach))
            )
        case Standardiser():
            features = _width(spec.encoder, site)
            return (
                _shaped(spec.centre, features)
                and _shaped(spec.scale, features)
                and (spec.whitening is None or _invertible(spec.whitening, features))
            )
        case ProjectedMember():
            columns = sum(part.centre.size for part in spec.parts) + 1
            return bool(spec.parts) and _by_target(spec.weights, spec.targets, site, columns)
        case SumGradients():
            return _by_target(spec.balance, spec.member.targets, site)
        case ModelSpec():
            head = spec.architecture
            same = not isinstance(head, ProjectedHead) or head.start.targets == spec.targets
            return same and spec.private is not None and _declared(spec.targets, site)
        case TrainConfig():
            return all(
                t.numeric or _shaped(spec.class_weights.get(t.name), len(t.classes))
                for t in spec.spec.targets
            )
        case Perceptron():
            fits = spec.scaler is None or spec.scaler.mean.size == len(spec.columns)
            return fits and spec.whitening is None
        case Scaler():
            return _shaped(spec.mean, spec.mean.size) and _shaped(spec.spread, spec.mean.size)
        case LoadWeights():
            return _shaped(spec.chunk, spec.chunk.size)
        case BandSlice():
            cuts = {len(each) for each in (spec.edges, *spec.by_fold)}
            return len(spec.by_fold) == FOLDS and cuts == {len(spec.classes) - 1}
        case DerivedOutputs():
            return False
    return not any(_holds_arrays(each) for _, each in spec)


def _width(encoder: Encoder, site: SiteContext) -> int:
    return int(encoder.encode([], site.resources).shape[1])


def _shaped(array: Floats | None, *shape: int) -> bool:
    return array is not None and array.shape == shape and array.dtype in (np.float32, np.float64)


def _invertible(matrix: Floats, size: int) -> bool:
    if not (_shaped(matrix, size, size) and matrix.dtype == np.float64):
        return False
    if not np.isfinite(matrix).all():
        return False
    lengths = np.linalg.svd(matrix, compute_uv=False)
    return bool(lengths.min() * _WORST_CONDITION > max(lengths.max(), 1) and lengths.max() < 1e9)


def _declared(targets: tuple[Target, ...], site: SiteContext) -> bool:
    return bool(targets) and all(site.targets.get(each.name) == each for each in targets)


def _by_target(
    arrays: dict[str, Floats], targets: tuple[Target, ...], site: SiteContext, *rows: int
) -> bool:
    """Whether each target has an array of shape `(*rows, logits)`."""
    return _declared(targets, site) and all(
        _shaped(arrays.get(t.name), *rows, 2 if t.numeric else len(t.classes)) for t in targets
    )

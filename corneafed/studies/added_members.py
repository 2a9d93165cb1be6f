"""The members that learn from a job's own inputs, in a shipped recipe or in a user's."""

from collections.abc import Sequence
from typing import Any

from corneafed.common.spec import rewrite
from corneafed.data.cases import column_of
from corneafed.data.exports.inputs import SEX, input_names, pictures_in
from corneafed.data.exports.quantities import Quantity
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import Columns, Encoder
from corneafed.features.joined import parts_of
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.learners.dp_linear.declared import (
    AnyPicture,
    ColumnScale,
    DeclaredColumns,
    Projected,
)
from corneafed.learners.dp_linear.learner import MEMBER
from corneafed.learners.gradient.finetune import Finetune
from corneafed.studies.protocol import Recipe
from corneafed.tasks.base import Task
from corneafed.tasks.declared.declaration import Declaration

LEARNERS: dict[str, type[ClosedForm]] = {"fast": ClosedForm, "finetune": Finetune}

_BACKBONE = "efficientnet_b0.ra_in1k"
_SIZE = 320
# Nothing is known of a picture, so one member sees all of it. Most put the eye in the middle, where
# another looks closer, for small lesions. The folds choose which to use.
_VIEWS = {"whole": None, "middle": 0.6}
_MOST_WITH_CLOSE_UPS = 2  # pictures; the ensembles that compete double with each member
_SPREADS_IN_RANGE = 4


def declared_recipe(name: str, task: Task, declaration: Declaration) -> Recipe:
    """Return one of `LEARNERS`, with a member for each picture and one for all else."""
    members = _members(task, declaration, name="recorded values")
    learner = LEARNERS[name](members=members, private_members=_private(members))
    return Recipe(learner=learner, guarded=_guarded(members))


def with_added_members(recipe: Recipe, task: Task, declaration: Declaration) -> Recipe:
    """Give a shipped recipe members for the added inputs. A published method stays as it is."""

    added = _members(task, declaration, name="added values")

    def extended(learner: ClosedForm) -> ClosedForm:
        # Without private members a run projects its members, so they are marked to stay so.
        parts = parts_of(*learner.members.values())
        own = {name: each for name, each in learner.members.items() if each in parts}
        private = (learner.private_members or _private(own)) | _private(added)
        return learner.model_copy(
            update={"members": learner.members | added, "private_members": private}
        )

    guarded = (*recipe.guarded, *_guarded(added))
    return rewrite(recipe, ClosedForm, extended).model_copy(update={"guarded": guarded})


def with_categories_expanded(data: Any, task: Task) -> Any:
    """In a recipe file's data, replace a category among `columns` by a column for each value."""
    if isinstance(data, list):
        return [with_categories_expanded(each, task) for each in data]
    if not isinstance(data, dict):
        return data
    data = {key: with_categories_expanded(value, task) for key, value in data.items()}
    if isinstance(given := data.get("columns"), list):
        names = input_names(task.added.inputs)
        data["columns"] = [
            each for name in given for each in [n for n in names if names[n] == name] or [name]
        ]
    return data


def with_scales(recipe: Recipe, task: Task, declaration: Declaration) -> Recipe:
    """Let the members of a user's recipe that read added numbers carry their scales."""

    def scaled(member: Columns) -> Columns:
        if type(member) is Columns and task.given(member.columns) & task.added.inputs.keys():
            return _scaled(member.columns, task, declaration)
        return member

    return rewrite(recipe, Columns, scaled)


def _members(task: Task, declaration: Declaration, *, name: str) -> dict[str, Encoder]:
    """Pictures are never joined to recorded values, whose Gram matrix would expose those.

    `name` is that of the member for all the values.
    """
    pictures, backbone = pictures_in(task.added.inputs), Backbone(name=_BACKBONE)
    views = _VIEWS if len(pictures) <= _MOST_WITH_CLOSE_UPS else {"whole": None}
    members: dict[str, Encoder] = {
        f"{picture} ({view})": AnyPicture(
            picture=picture, backbone=backbone, size=_SIZE, crop=crop, spread=True
        )
        for picture in pictures
        for view, crop in views.items()
    }
    if columns := [each for each in input_names(task.added.inputs) if each not in pictures]:
        members[name] = _scaled(columns, task, declaration)
    return members


def _guarded(members: dict[str, Encoder]) -> tuple[str, ...]:
    """The members of pictures, and the one that a private run makes of them all."""
    pictures = [name for name, each in members.items() if isinstance(each, AnyPicture)]
    return (*pictures, MEMBER) if pictures else ()


def _private(members: dict[str, Encoder]) -> dict[str, Encoder]:
    return {
        name: each if isinstance(each, DeclaredColumns) else Projected(of=each)
        for name, each in members.items()
    }


def _scaled(columns: Sequence[str], task: Task, declaration: Declaration) -> DeclaredColumns:
    def scale(name: str) -> ColumnScale:
        column = task.columns.get(column_of(name))
        if not isinstance(column, Quantity) or column == SEX:  # it is 0 or 1
            return ColumnScale(centre=0.5, spread=0.5)
        low, high = declaration.expected(name, column)
        return ColumnScale(
            centre=(low + high) / 2,
            spread=(high - low) / _SPREADS_IN_RANGE,
            label=column.label,
            unit=column.unit or None,
            signed=column.low < 0,
        )

    return DeclaredColumns(columns=tuple(columns), scales=tuple(map(scale, columns)))

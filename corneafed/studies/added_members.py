"""The members that learn from a job's own inputs, in a shipped recipe or in a user's."""

from collections.abc import Sequence
from typing import Any

from corneafed.common.spec import rewrite
from corneafed.data.cases import column_of
from corneafed.data.exports.quantities import Quantity
from corneafed.data.inputs import SEX, input_names, pictures_in
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import Columns, Encoder, NetworkEncoder
from corneafed.features.joined import parts_of
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.learners.dp_linear.declared import ColumnScale, DeclaredColumns, Projected
from corneafed.learners.gradient.finetune import Finetune
from corneafed.studies.protocol import Recipe
from corneafed.tasks.base import Task
from corneafed.tasks.declared.declaration import Declaration

LEARNERS: dict[str, type[ClosedForm]] = {"fast": ClosedForm, "finetune": Finetune}

_BACKBONE = "efficientnet_b0.ra_in1k"
_SIZE = 320  # nothing is known of the picture, so all of it is kept, with room for small lesions
_SPREADS_IN_RANGE = 4


def declared_recipe(name: str, task: Task, declaration: Declaration) -> Recipe:
    """Return one of `LEARNERS`, with a member for each picture and one for all else."""
    members = _members(task, declaration, taken=())
    return Recipe(learner=LEARNERS[name](members=members, private_members=_private(members)))


def with_added_members(recipe: Recipe, task: Task, declaration: Declaration) -> Recipe:
    """Give a shipped recipe members for the added inputs. A published method stays as it is."""

    def extended(learner: ClosedForm) -> ClosedForm:
        added = _members(task, declaration, taken=[*learner.members, *learner.private_members])
        # Without private members a run projects its members, so they are marked to stay so.
        parts = parts_of(*learner.members.values())
        own = {name: each for name, each in learner.members.items() if each in parts}
        private = (learner.private_members or _private(own)) | _private(added)
        return learner.model_copy(
            update={"members": learner.members | added, "private_members": private}
        )

    return rewrite(recipe, ClosedForm, extended)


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


def _members(task: Task, declaration: Declaration, taken: Sequence[str]) -> dict[str, Encoder]:
    """Pictures are never joined to recorded values, whose Gram matrix would expose those."""
    pictures, backbone = pictures_in(task.added.inputs), Backbone(name=_BACKBONE)
    members: dict[str, Encoder] = {
        f"{name} picture" if name in taken else name: NetworkEncoder(
            picture=name, backbone=backbone, size=_SIZE, spread=True
        )
        for name in pictures
    }
    if columns := [name for name in input_names(task.added.inputs) if name not in pictures]:
        members["added values" if taken else "recorded values"] = _scaled(
            columns, task, declaration
        )
    return members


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

"""The interface of a clinical task. To add one, make a folder whose `task.py` defines `TASK`."""

import inspect
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar, Self

from corneafed.common.arrays import Floats, Pixels
from corneafed.common.batches import batched
from corneafed.common.processes import map_on_every_core
from corneafed.common.progress import Progress
from corneafed.common.resources import Resources
from corneafed.common.spec import Variant
from corneafed.data.cases import Case, Target
from corneafed.data.exports.added import DEMOGRAPHICS, NOTHING_ADDED, AddedColumns
from corneafed.data.exports.cases import EXCLUDED, read_cases
from corneafed.data.exports.export import Export
from corneafed.data.exports.images import ImageFile
from corneafed.data.exports.inputs import Input, form_of, input_names, numbers_in, pictures_in
from corneafed.data.exports.quantities import Quantity
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.form import Field
from corneafed.data.pictures import picture_fault

_BATCH = 32  # cases


class TaskRules(Variant):
    """Options that a job fixes for every site, besides the classes. Tasks subclass this."""

    kind = "none"

    def notes(self) -> tuple[str, ...]:
        """The rules in words, for the report."""
        return ()


class Task:
    """A clinical prediction problem: its targets and inputs, and how to read a site's export."""

    name: str
    title: str
    caution: str  # what a reader must not conclude from the model
    targets: tuple[Target, ...]
    columns: Mapping[str, Input] = {}  # what a row of its sheet may hold, besides labels
    inputs: tuple[str, ...] = ()  # the images and numbers that a recipe may name
    form: tuple[Field, ...] = ()  # the fields for entering one exam
    sources: Mapping[str, str] = {}  # for an input that is made from another, that other
    background: frozenset[str] = frozenset()  # inputs that alone support no answer
    pictures: tuple[str, ...] = ()  # images that must look as they did in training
    any_pictures: tuple[str, ...] = ()  # those of them that the task has no rule of its own for
    added: AddedColumns = NOTHING_ADDED  # the part of all these that a job asked for
    two_eyed: ClassVar[bool] = False  # whether one image may serve both eyes' cases
    settings: ClassVar[type[ExportSettings]] = ExportSettings
    rules: ClassVar[type[TaskRules]] = TaskRules
    reasons: ClassVar[tuple[str, ...]] = (EXCLUDED,)  # why `read` may leave a case out
    kinds: ClassVar[tuple[type[Variant], ...]] = ()  # its own encoders, learners and queries

    def extended(self, added: AddedColumns) -> Self:
        """A copy that also reads the columns of a job."""
        task, names = copy(self), input_names(added.inputs)
        categories = {name: column for name, column in names.items() if name != column}
        task.added = added
        task.columns = {**self.columns, **added.inputs}
        task.inputs = (*self.inputs, *names)
        task.form = (*self.form, *form_of(added.inputs))
        task.sources = {**self.sources, **categories}
        task.background = self.background.union(categories.values(), names.keys() & DEMOGRAPHICS)
        task.pictures = (*self.pictures, *pictures_in(added.inputs))
        return task

    def recipes(self) -> dict[str, Path]:
        """The recipe files that it ships, by name. They are beside the module of its class."""
        folder = Path(inspect.getfile(type(self))).parent
        return {file.stem: file for file in sorted(folder.glob("*.yaml"))}

    def read(
        self,
        settings: ExportSettings,
        *,
        targets: Sequence[Target],
        rules: TaskRules,
        training: bool,
    ) -> Export:
        """Reads a site's export. Patient ids and labels are required only if `training`.

        By default that is a sheet of the task's `columns`. Another reader must honour `added`.
        """
        return read_cases(
            settings,
            images=pictures_in(self.columns),
            numbers=self.numbers,
            targets=targets,
            training=training,
            added=self.added,
        )

    @property
    def numbers(self) -> dict[str, Quantity]:
        """The measurements among its `columns`. Every reader knows the age already."""
        return {n: each for n, each in numbers_in(self.columns).items() if n not in DEMOGRAPHICS}

    def measure(
        self,
        export: Export,
        settings: ExportSettings,
        inputs: Collection[str],
        resources: Resources,
    ) -> Export:
        """Adds those of `inputs` that are read off a case's images, and marks them as `derived`.

        What it adds to a case must depend on that case and the settings alone.
        """
        return export

    def rejections(self, case: Case, resources: Resources) -> dict[str, str]:
        """By input, why it cannot be used, as a clause such as "it is blank".

        It takes a measured case, and depends on that case alone and on nothing learnt from
        patients. So `check`, a private run and any saved model can all apply it.
        """
        faults = {
            name: picture_fault(file, "any faults 1", lambda _: None, resources.cache, colour=False)
            for name in (*self.any_pictures, *self.added.inputs)
            if isinstance(file := case.images.get(name), ImageFile)
        }
        return {name: fault for name, fault in faults.items() if fault}

    def rejections_of_all(
        self, cases: Sequence[Case], resources: Resources
    ) -> list[dict[str, str]]:
        """Each case's `rejections`, in order, worked out on every core."""
        found: list[dict[str, str]] = []
        with resources.progress("Judging every input", len(cases)) as advance:
            for batch in batched(cases, _BATCH):
                with resources.cache.batch() as cache:
                    judge = partial(self.rejections, resources=replace(resources, cache=cache))
                    found += map_on_every_core(judge, batch)
                advance(len(batch))
        return found

    def without(self, case: Case, inputs: Collection[str]) -> Case:
        """The case as if it had never had these inputs, or anything made from them."""
        inputs = {*inputs, *(name for name, source in self.sources.items() if source in inputs)}
        return replace(
            case,
            images={name: each for name, each in case.images.items() if name not in inputs},
            numbers={name: each for name, each in case.numbers.items() if name not in inputs},
        )

    def given(self, inputs: Iterable[str]) -> set[str]:
        """The inputs that a user gives, from which these are made."""
        return {self.sources.get(name, name) for name in inputs}

    def vouches(self, case: Case, resources: Resources) -> bool:
        """Whether a case's `pictures` are known to be of the right kind, however they look."""
        return False

    def why_unanswered(self, case: Case, read: Collection[str], *, unfamiliar: bool) -> str | None:
        """A sentence for a case with too few of the inputs `read`, or with unfamiliar ones.

        None if there is nothing more specific to say.
        """
        return None

    def reconciled(
        self, targets: Sequence[Target], fused: Mapping[str, Floats]
    ) -> dict[str, Floats]:
        """Predictions `(cases, outputs)` by target, changed where they contradict each other."""
        return dict(fused)

    def measurements(self, case: Case) -> dict[str, float]:
        """Numbers computed from a measured case's images, by name, for `check --values`."""
        return {}

    def reading(self, progress: Progress) -> AbstractContextManager[object]:
        """A progress indicator to wrap `read` in, since thousands of scans take minutes."""
        return progress(f"Reading the {self.name} export", None)

    def recorded(self) -> Sequence[str]:
        """The names of the inputs that a case may have as it is read, for `describe`."""
        return self.inputs

    def reference(self) -> Sequence[Case]:
        """Synthetic cases, labelled if possible, which cost a private run no privacy budget."""
        return ()

    def preview(self, case: Case, size: int) -> dict[str, Pixels]:
        """The images that the model will see for a case, by name, for `check`.

        Each is RGB `(height, width, 3)` or grey `(height, width)`, about `size` pixels high. They
        are sorted by name, which puts an image beside what was derived from it.
        """
        return {name: case.images[name].pixels(size) for name in sorted(case.images)}

    def added_previews(self, case: Case, size: int) -> dict[str, Pixels]:
        """The previews of the job's own pictures, for a task that draws its others itself."""
        return {n: case.images[n].pixels(size) for n in self.added.inputs if n in case.images}

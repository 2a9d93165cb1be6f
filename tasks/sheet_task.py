"""The simplest task that is written in Python: all its inputs are columns of a sheet."""

from corneafed.data.exports.inputs import form_of, pictures_in
from corneafed.tasks.base import Task


class SheetTask(Task):
    """Give it a `name`, `title`, `caution`, `targets`, and `columns` of pictures and numbers."""

    def __init__(self) -> None:
        self.pictures = self.any_pictures = tuple(pictures_in(self.columns))
        self.inputs = (*self.pictures, *self.numbers)
        self.form = form_of(self.columns)
        if others := sorted(self.columns.keys() - set(self.inputs)):
            raise TypeError(
                f"{self.name} cannot have the column {others[0]}. A job adds categories, age and "
                "sex, under `inputs`."
            )

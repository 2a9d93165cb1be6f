"""Reads cases from an export of photographs, with their eye boxes where the site drew any."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from corneafed.common.errors import InputError
from corneafed.data.cases import Case, Eye, Target
from corneafed.data.exports.added import NOTHING_ADDED, AddedColumns
from corneafed.data.exports.cases import CaseReader, gather, open_cases
from corneafed.data.exports.export import Export, Finding
from corneafed.data.exports.files import ExportFiles
from corneafed.data.exports.images import ImageFile
from corneafed.data.exports.rows import Row
from corneafed.data.exports.settings import ExportSettings
from corneafed.tasks.staging.boxes import COLUMNS, BadBox, check_together, from_columns, from_yolo
from corneafed.tasks.staging.photos import BOXES, IMAGE, Box, BoxedPhoto, Photo, photo_of


class PhotoSettings(ExportSettings):
    """Export settings, plus how the site's photos were taken."""

    cropped: bool = False  # each photo shows one eye and little else
    mirrored: bool = False  # as from a phone's front camera: OD is on the right


def read_photos(
    settings: PhotoSettings,
    targets: Sequence[Target],
    *,
    training: bool,
    added: AddedColumns = NOTHING_ADDED,
) -> Export:
    """Reads one case per row. Boxes only train and evaluate, so predicting ignores them."""
    targets = targets if training else ()
    boxed = training and not settings.cropped
    columns = [IMAGE, *(target.name for target in targets), *(COLUMNS if boxed else ())]
    aliases = {**added.aliases, IMAGE: ("photo",), **COLUMNS}
    sheet = open_cases(settings, [*columns, *added.recorded], aliases, pictures=[IMAGE])
    reader = CaseReader(settings, [IMAGE], targets=targets)
    in_sheet: dict[str, Box] = {}

    def build(row: Row) -> Case:
        case = reader.case(row)
        if not case.has(IMAGE):
            return case
        photo = Photo(cast(ImageFile, case.images[IMAGE]), settings.mirrored, settings.cropped)
        try:
            if box := from_columns(row, photo):
                in_sheet[case.origin] = box
        except (BadBox, InputError) as error:
            row.problems.append(Finding.at(case.origin, str(error)))
        return replace(case, images={IMAGE: photo})

    export = gather(
        settings,
        sheet,
        added.onto(build, sheet, settings),
        inputs=[IMAGE],
        targets=targets,
        training=training,
    )
    return _with_boxes(export, in_sheet, reader.files) if boxed else export


def _with_boxes(export: Export, in_sheet: dict[str, Box], files: ExportFiles) -> Export:
    """Gives each case all of its photo's boxes, since the two eyes have a row each."""
    by_photo: dict[tuple[Path, str], list[Case]] = defaultdict(list)
    cases = {case.origin: case for case in export.cases if not case.has(IMAGE)}
    for case in (case for case in export.cases if case.has(IMAGE)):
        by_photo[photo_of(case).file.path, case.patient].append(case)
    problems = list(export.problems)
    first: dict[Path, Case] = {}
    for (path, _), photo_cases in by_photo.items():
        # Both cases stay, so that no patient is dropped on account of another.
        if (other := first.setdefault(path, photo_cases[0])) is not photo_cases[0]:
            cause = f"its photo is also that of another patient, in {other.origin}"
            problems.append(Finding(photo_cases[-1].origin, cause))
        try:
            boxed_photo = _boxed_photo(photo_cases, in_sheet, files)
        except (BadBox, InputError) as error:
            problems.append(Finding.at(photo_cases[-1].origin, str(error)))
            continue
        for case in photo_cases:
            cases[case.origin] = replace(case, images={**case.images, **boxed_photo})
    kept = tuple(cases[case.origin] for case in export.cases if case.origin in cases)
    faulty = (*export.faulty, *(case for case in export.cases if case.origin not in cases))
    return replace(export, cases=kept, problems=tuple(problems), faulty=faulty)


def _boxed_photo(
    photo_cases: list[Case], in_sheet: dict[str, Box], files: ExportFiles
) -> dict[str, BoxedPhoto]:
    photo = photo_of(photo_cases[-1])
    drawn = [case for case in photo_cases if case.origin in in_sheet]
    named: dict[Eye | None, Box] = {case.eye: in_sheet[case.origin] for case in drawn}
    pairs = dict.fromkeys((case.eye, in_sheet[case.origin]) for case in drawn)
    boxes = sorted(box for _, box in pairs) or sorted(from_yolo(photo, files))
    check_together(boxes, named, photo)
    return {BOXES: BoxedPhoto(photo, tuple(boxes))} if boxes else {}

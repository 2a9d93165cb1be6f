"""What the page sends: a line of JSON, then the files that it lists, end to end."""

from pydantic import NonNegativeInt, ValidationError

from corneafed.common.errors import InputError
from corneafed.common.spec import Spec
from corneafed.inference.exam import Exam, File

MAX_MANIFEST_BYTES = 64_000

_BROKEN = "The exam did not arrive whole. Please send it again."


class _Listed(Spec):
    column: str
    name: str
    size: NonNegativeInt


class _Manifest(Spec):
    files: tuple[_Listed, ...]
    cells: dict[str, bool | str]


def read_exam(body: bytes) -> Exam:
    at = body.find(b"\n", 0, MAX_MANIFEST_BYTES) + 1
    try:
        manifest = _Manifest.model_validate_json(body[:at])
    except ValidationError as error:
        raise InputError(_BROKEN) from error
    files: dict[str, list[File]] = {}
    for listed in manifest.files:
        files.setdefault(listed.column, []).append(File(listed.name, body[at : at + listed.size]))
        at += listed.size
    if at != len(body):
        raise InputError(_BROKEN)
    return Exam(files, manifest.cells)

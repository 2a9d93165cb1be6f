"""Splits one export's patients among simulated sites by a column, such as the hospital's name."""

from collections.abc import Iterator, Mapping

from corneafed.common.errors import InputError
from corneafed.common.text import fold, quote, suggestion
from corneafed.data.exports.export import Export, Finding, by_row
from corneafed.data.exports.identifiers import patient_key
from corneafed.data.exports.missing import is_missing
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.sheet import read_sheet
from corneafed.federation.enrolment import LONGEST_NAME

_SHOWN = 20


def split_by(
    column: str, export: Export, settings: ExportSettings, *, most_sites: int
) -> dict[str, list[str]]:
    """Return the patient ids of each site, under the column's value as it is first spelled.

    One of a patient's rows is enough to name their site. Raises `InputError` unless every patient
    with a usable case has exactly one.
    """
    spellings: dict[str, str] = {}
    values: dict[str, dict[str, str]] = {}  # by patient and site, the first row that says so
    for patient, origin, value in _cells(column, export, settings):
        site = spellings.setdefault(fold(value), " ".join(value.split()))
        values.setdefault(patient, {}).setdefault(site, origin)
    usable = {case.patient: case.origin for case in reversed(export.cases)}
    shares: dict[str, list[str]] = {}
    for patient in usable.keys() & values.keys():
        shares.setdefault(next(iter(values[patient])), []).append(patient)
    # Sites are named in the report, so a column of ids or dates would put patients in it.
    if len(shares) > most_sites or 2 * sum(len(each) == 1 for each in shares.values()) > len(
        shares
    ):
        raise InputError(
            f"The column {quote(column)} has {len(shares)} values for {len(usable)} patients. "
            f"Split by one that names sites: at most {most_sites}, and most with several patients."
        )
    if problems := by_row(_problems(usable, values)):
        more = [f"and {len(problems) - _SHOWN} more"] if len(problems) > _SHOWN else []
        heading = f"{export.folder} cannot be split by {quote(column)}:"
        raise InputError("\n  ".join(map(str, [heading, *problems[:_SHOWN], *more])))
    if len(shares) < 2:
        raise InputError(
            f"Every patient has the same {quote(column)}, so there is nothing to split."
        )
    # Those who were left out are only counted, but they must be counted at some site.
    for patient in {each.patient for each in export.left_out} - usable.keys():
        own = (site for site in values.get(patient, ()) if site in shares)
        shares[next(own, min(shares))].append(patient)
    return {site: sorted(shares[site]) for site in sorted(shares)}


def _cells(column: str, export: Export, settings: ExportSettings) -> Iterator[tuple[str, str, str]]:
    """Yield the patient, the row and the value of each cell of the column that is filled in."""
    if (header := export.header) is None:
        raise InputError(f"{export.folder} has no sheet, and so no column to split by.")
    sheet = read_sheet(header.path, settings, header.wanted, header.wanted)
    columns = (*sheet.columns.values(), *sheet.unread)
    named = [each for each in columns if fold(each.header) == fold(column)]
    if len(named) > 1:
        raise InputError(f"{header.path} has {len(named)} columns named {quote(column)}.")
    if not (found := named[0] if named else sheet.columns.get(column)):
        headers = [each for each in sheet.headers if each]
        known = f"; it has {', '.join(map(quote, headers[:_SHOWN]))}"
        raise InputError(
            f"{header.path} has no column {quote(column)} to split by"
            f"{suggestion(column, headers) or known}"
        )
    patients = {
        case.origin: case.patient for case in export.cases
    }  # some come from a file's header
    for row in sheet.rows:
        if not is_missing(fold(value := found.cells[row.index])):
            yield patients.get(row.origin) or patient_key(row.raw("patient")), row.origin, value


def _problems(
    usable: Mapping[str, str], values: Mapping[str, Mapping[str, str]]
) -> Iterator[Finding]:
    for patient, origin in usable.items():
        if patient not in values:
            yield Finding(origin, "it names no site; fill it in, or fill `exclude`")
            continue
        (site, first), *others = values[patient].items()
        for other, row in others:
            yield Finding(
                row,
                f"it has {quote(other)}, but the same patient has {quote(site)} in {first}; a "
                "patient belongs to one site, so give all their rows the same",
            )
        if not site.isprintable() or len(site) > LONGEST_NAME:
            yield Finding(first, f"a site's name has up to {LONGEST_NAME} printable characters")

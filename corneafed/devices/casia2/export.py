"""Reads cases from a Casia2 export: the device's own folder, or a sheet that names the scans."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from corneafed.common.errors import InputError
from corneafed.common.text import fold, quote
from corneafed.data.cases import Case, Target
from corneafed.data.exports.added import NOTHING_ADDED, AddedColumns
from corneafed.data.exports.cases import EXCLUDED, CaseReader, gather, open_cases
from corneafed.data.exports.export import Export, Finding, LeftOut
from corneafed.data.exports.files import sheets_in
from corneafed.data.exports.quantities import Quantity
from corneafed.data.exports.rows import Row, Words
from corneafed.data.exports.sheet import Sheet
from corneafed.devices.casia2.device import SUFFIX, device_sheet, scans_in
from corneafed.devices.casia2.scan import SCAN, Scan
from corneafed.devices.casia2.settings import ScanSettings
from corneafed.devices.casia2.xpf import is_other_protocol, read_xpf

OTHER_PROTOCOL = "a scan of another protocol"
NOT_APPLICABLE = "the device gave N/A"
NO_ESI = "a scan with no ESI"
NO_SCAN = "an ESI with no scan"
UNTRACED = "the cornea could not be traced"
REASONS = (EXCLUDED, OTHER_PROTOCOL, NOT_APPLICABLE, NO_ESI, NO_SCAN, UNTRACED)

_ADVICE = {
    OTHER_PROTOCOL: "set `protocol` to the corneal map's name in the .xpf",
    NO_ESI: "the table's patient, eye, date and time must agree with the .xpf",
    UNTRACED: "look at the slices that `corneafed check` draws, and correct `layout`",
}
_ESI, _SURFACES = "esi", ("esi_anterior", "esi_posterior")
_ALIASES = {SCAN: ("3dv", "file", "file name"), "time": ("exam time",)}


def read_scans(
    settings: ScanSettings,
    *,
    targets: Sequence[Target],
    training: bool,
    added: AddedColumns = NOTHING_ADDED,
) -> Export:
    """Reads one case per scan. Scans that cannot be used are left out, for one of `REASONS`."""
    reader, table = CaseReader(settings), _table(settings, training, added)
    if table and _names_scans(table, settings):
        sheet = table
    elif (scans := scans_in(settings.folder if table else settings.export)) or not settings.infer:
        table_needed = table and (training or added.inputs or "exclude" in table.columns)
        sheet = device_sheet(scans, table if table_needed else None, settings, reader)
    else:
        raise InputError(f"{settings.folder} holds no {SUFFIX} scans")
    if table and training and not table.columns.keys() & {_ESI, *_SURFACES}:
        problems = (table.lacks([_ESI, *_SURFACES]),)
        return Export(settings.folder, (), problems=problems, header=table.header)

    def build(row: Row) -> Case | LeftOut:
        case = reader.case(row)
        if sheet is not table and not row.raw(SCAN):
            return LeftOut(row.origin, case.patient, NO_SCAN)
        try:
            return _with_scan(case, row, reader, settings, targets if training else ())
        except InputError as error:
            row.fault(str(error))
            return case

    extended = added.onto(build, sheet, settings)
    export = gather(settings, sheet, extended, inputs=[SCAN], targets=(), training=training)
    if export.cases or sheet.problems or not export.left_out or any(r.problems for r in sheet.rows):
        return export
    return replace(export, problems=(_nothing_left(export),))


def _names_scans(table: Sheet, settings: ScanSettings) -> bool:
    """Whether the sheet names the scans' files. A device's table may name files of other kinds."""
    if settings.infer:
        return any(row.raw(SCAN).lower().endswith(SUFFIX) for row in table.rows)
    if SCAN not in table.columns:
        return False
    could_be_joined = table.columns.keys() >= {"patient", "eye", "date"}
    plainly_named = SCAN in settings.columns or "file" not in fold(table.columns[SCAN].header)
    return plainly_named or not could_be_joined


def _table(settings: ScanSettings, training: bool, added: AddedColumns) -> Sheet | None:
    if settings.export.suffix.lower() == SUFFIX:
        if training:
            raise InputError(f"{settings.export} is one scan; give its folder, with the ESI table")
        return None
    if not (training or settings.sheet or sheets_in(settings.folder)):
        return None
    return open_cases(
        settings, [SCAN, "time", _ESI, *_SURFACES, *added.recorded], {**added.aliases, **_ALIASES}
    )


def _with_scan(
    case: Case, row: Row, reader: CaseReader, settings: ScanSettings, targets: Sequence[Target]
) -> Case | LeftOut:
    """Adds the eye, the ESI and the scan. The scan is slow to read, so it is opened last."""
    if not (path := row.file(SCAN, reader.files)):
        return case
    xpf = read_xpf(path, reader.files, settings)
    if is_other_protocol(xpf, settings):
        return LeftOut(row.origin, case.patient, OTHER_PROTOCOL)
    case = _with_eye(case, row, xpf["eye"], reader.eyes)
    for target in targets:
        if (value := _esi(row, target)) is not None:
            labels = {target.name: target.band(value)}
            case = replace(case, values={target.name: value}, labels=labels)
        elif not row.problems:
            given = any(row.raw(column) for column in (_ESI, *_SURFACES))
            return LeftOut(row.origin, case.patient, NOT_APPLICABLE if given else NO_ESI)
    if row.problems:
        return case
    scan = Scan.open(path, settings.layout)
    case = replace(case, images=scan.inputs())
    return case if scan.surfaces else LeftOut(row.origin, case.patient, UNTRACED, case)


def _with_eye(case: Case, row: Row, stated: str, eyes: Words) -> Case:
    eye = eyes.get(fold(stated))
    if case.eye and eye and eye != case.eye:
        row.reject("eye", f"contradicts the scan's .xpf, which says {quote(stated)}")
    elif not (case.eye or eye or row.problems):
        row.fault("neither the sheet nor the scan's .xpf says which eye it is")
    return replace(case, eye=case.eye or eye)


def _esi(row: Row, target: Target) -> float | None:
    """The row's ESI or else, as on the device, the higher of the two surfaces' indices."""
    scale = Quantity("%", target.edges[0], target.edges[-1])
    columns = [_ESI] if row.raw(_ESI) else _SURFACES
    values = [row.measure(column, scale) for column in columns]
    return max((value for value in values if value is not None), default=None)


def _nothing_left(export: Export) -> Finding:
    counts = Counter(each.reason for each in export.left_out)
    causes = [
        f"{reason}: {count}" + (f" ({_ADVICE[reason]})" if reason in _ADVICE else "")
        for reason, count in counts.items()
    ]
    return Finding(export.folder.name, f"every scan is left out. {'; '.join(causes)}")

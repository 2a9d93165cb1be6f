"""Reads the .xpf beside each scan: `key=value` lines that identify the patient, eye and exam."""

from collections.abc import Collection
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.text import MEGABYTE, decode, fold, quote, read_bytes
from corneafed.data.exports.files import ExportFiles, FileNameError
from corneafed.data.exports.rows import trim
from corneafed.devices.casia2.settings import ScanSettings

_KEYS_SHOWN = 30


def read_xpf(
    scan: Path, files: ExportFiles, settings: ScanSettings, needed: Collection[str] = ()
) -> dict[str, str]:
    """The scan's details under the field names of `XpfKeys`, blank where the file lacks one.

    Raises `InputError` if the file is missing, or lacks one of `needed`.
    """
    name = scan.relative_to(files.folder).with_suffix(".xpf").as_posix()
    try:
        path = files.find(name)
    except FileNameError as error:
        raise InputError(f"{name}, which must lie beside the scan, {error}") from error
    text = decode(read_bytes(path, limit=MEGABYTE), settings.encoding) or ""
    pairs = [line.split("=", 1) for line in text.splitlines() if "=" in line]
    by_key = {_plain(key): trim(value) for key, value in reversed(pairs)}
    values = {field: by_key.get(_plain(key), "") for field, key in settings.xpf_keys}
    if lacking := [
        key for field, key in settings.xpf_keys if field in needed and not values[field]
    ]:
        keys = ", ".join(quote(key.strip()) for key, _ in pairs[:_KEYS_SHOWN]) or "unreadable"
        raise InputError(
            f"{name} gives no {' or '.join(map(quote, lacking))}; its keys are {keys}. "
            "Set `xpf_keys`, or name the scans in a cases.csv"
        )
    return values


def is_other_protocol(xpf: dict[str, str], settings: ScanSettings) -> bool:
    """Whether the .xpf names a protocol other than the one in the site's settings."""
    return _plain(xpf["protocol"]) not in ("", _plain(settings.protocol))


def _plain(text: str) -> str:
    return "".join(filter(str.isalnum, fold(text)))

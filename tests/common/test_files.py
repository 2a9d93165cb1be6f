"""Files as Windows treats them, acted out here. tests/deployment/test_windows.py runs the real."""

import errno
import io
import os
import stat
import tempfile
from types import SimpleNamespace

import pytest

from corneafed.common import files
from corneafed.common.errors import CorneafedError
from corneafed.common.folders import make_private, require_writable, temporary_folder
from corneafed.common.stored import Stored


@pytest.fixture
def refuse(monkeypatch):
    """A function that makes a call of `os` or `io` fail some times, and returns its attempts."""
    monkeypatch.setattr(files, "_PAUSES", (0, 0, 0))

    def patch(module, name, times, code=errno.EACCES):
        real, attempts = getattr(module, name), []

        def call(*arguments, **options):
            attempts.append(arguments)
            if len(attempts) <= times:
                raise OSError(code, os.strerror(code))
            return real(*arguments, **options)

        monkeypatch.setattr(module, name, call)
        return attempts

    return patch


def test_a_file_that_is_held_for_a_while_is_replaced_read_and_deleted(refuse, tmp_path):
    file = tmp_path / "state" / "ledger.json"
    refuse(os, "replace", 3)
    Stored().save(file)
    refuse(io, "open", 3)
    assert Stored.load(file) == Stored()
    refuse(os, "unlink", 3)
    files.delete_file(file)
    refuse(os, "rmdir", 3, errno.ENOTEMPTY)
    files.delete_folder(file.parent)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(("code", "tries"), [(errno.EACCES, 4), (errno.ENOSPC, 1)])
def test_a_lasting_fault_is_raised_and_the_old_content_kept(refuse, tmp_path, code, tries):
    (file := tmp_path / "ledger.json").write_bytes(b"old")
    attempts = refuse(os, "replace", 99, code)
    with pytest.raises(OSError, match=r"ledger\.json"):
        files.write_atomic(file, b"new")
    assert (len(attempts), file.read_bytes(), list(tmp_path.iterdir())) == (tries, b"old", [file])


def test_a_held_temporary_folder_is_deleted_later_and_hides_no_error(refuse):
    with temporary_folder() as folder:
        (folder / "supernode.log").touch()
        refuse(os, "unlink", 3)
    assert not folder.exists()
    refuse(os, "rmdir", 8)
    with pytest.raises(CorneafedError, match="the cause"), temporary_folder() as folder:
        raise CorneafedError("the cause")
    folder.rmdir()


def test_a_file_that_stays_in_use_does_not_keep_the_others(monkeypatch, tmp_path):
    def unlink(name, **options):
        if str(name).endswith(held):
            raise PermissionError(errno.EACCES, "in use", name)
        real(name, **options)

    for name in "abc":
        (tmp_path / name).touch()
    real, held = os.unlink, next(tmp_path.iterdir()).name
    monkeypatch.setattr(os, "unlink", unlink)
    with pytest.raises(PermissionError):
        files.delete_folder(tmp_path)
    assert [each.name for each in tmp_path.iterdir()] == [held]


@pytest.mark.parametrize("check", [require_writable, make_private])
def test_an_unwritable_folder_is_refused_at_the_first_try(refuse, monkeypatch, tmp_path, check):
    attempts = [refuse(module, "open", 99) for module in (os, io)]
    monkeypatch.setattr(tempfile, "_os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    with pytest.raises(CorneafedError, match="cannot be written"):
        check(tmp_path)
    assert sum(map(len, attempts)) == 1


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes")
@pytest.mark.parametrize(("before", "after"), [(0o666, 0o600), (0o644, 0o644), (0o664, 0o664)])
def test_only_a_file_that_anyone_may_change_is_restricted(tmp_path, before, after):
    (file := tmp_path / "site.yaml").touch()
    file.chmod(before)
    files.forbid_changes_by_others(file)
    assert stat.S_IMODE(file.stat().st_mode) == after

"""Access control lists, which Windows has in place of file modes. Python has no call for them."""

import ctypes
import sys
from ctypes import byref, c_void_p
from pathlib import Path

assert sys.platform == "win32"

_THIS_PROCESS, _TOKEN_USER, _SDDL_REVISION, _FILE_OBJECT = c_void_p(-4), 1, 1, 1
_DACL_WITH_NO_INHERITANCE = ctypes.c_uint32(0x80000004)

_security = ctypes.WinDLL("advapi32", use_last_error=True)
_free = ctypes.WinDLL("kernel32").LocalFree


def restrict_to_user(path: Path) -> None:
    """Let only this user, the system and administrators use `path` and whatever is in it."""
    rules = "".join(f"(A;OICI;FA;;;{account})" for account in (_user(), "SY", "BA"))
    descriptor, acl, flag = c_void_p(), c_void_p(), ctypes.c_int()
    parse = _security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    _check(parse(f"D:P{rules}", _SDDL_REVISION, byref(descriptor), None))
    try:
        _check(
            _security.GetSecurityDescriptorDacl(descriptor, byref(flag), byref(acl), byref(flag))
        )
        if code := _security.SetNamedSecurityInfoW(
            str(path), _FILE_OBJECT, _DACL_WITH_NO_INHERITANCE, None, None, acl, None
        ):
            raise OSError(None, ctypes.FormatError(code), str(path), code)
    finally:
        _free(descriptor)


def _user() -> str:
    """Return the security identifier of the account that this process runs as."""
    user = (c_void_p * 32)()  # a pointer to the identifier, then room for it
    size, text = ctypes.c_uint32(), ctypes.c_wchar_p()
    _check(
        _security.GetTokenInformation(
            _THIS_PROCESS, _TOKEN_USER, user, ctypes.sizeof(user), byref(size)
        )
    )
    _check(_security.ConvertSidToStringSidW(c_void_p(user[0]), byref(text)))
    identifier = str(text.value)
    _free(text)
    return identifier


def _check(succeeded: int) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())

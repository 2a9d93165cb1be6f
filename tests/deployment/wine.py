"""A Windows machine for tests: a Wine prefix of its own, with the bundle unpacked in it."""

import os
import subprocess
import threading
import zipfile
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from tests.processes import PATIENCE, until

NEEDS = ("wine", "wineserver", "x86_64-w64-mingw32-gcc", "micromamba")
RUN = r"HKCU\Software\Microsoft\Windows\CurrentVersion\Run"

# What Wine 8 lacks. None of it is in the bundle.
_VARIABLES = {
    "WINEDLLOVERRIDES": "ucrtbase=n,b;winedbg.exe=d;winemenubuilder.exe=d;_wmi.pyd=d",
    "KMP_AFFINITY": "disabled",
}
_PROCESS_PRNG = """
unsigned char SystemFunction036(void *, unsigned);
__declspec(dllexport) int ProcessPrng(void *to, unsigned long long size) {
    return SystemFunction036(to, size);
}
"""


class Program:
    """A running Windows program. It has ended when it exits, whatever it leaves running."""

    def __init__(self, machine, words, folder):
        self.output = ""
        self.process = subprocess.Popen(
            ["wine", *map(str, words)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env=machine.variables,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        machine.started.append(self.process)

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self.output += line.decode("cp1252", "replace").replace("\r\n", "\n")

    @property
    def ended(self):
        return self.process.poll() is not None

    def says(self, text):
        until(lambda: text in self.output or self.ended, seconds=3 * PATIENCE)
        assert text in self.output, self.output

    def finish(self, status=0):
        self.process.wait(5 * PATIENCE)
        self._reader.join(1)
        assert self.process.returncode == status, self.output
        return self.output


class Windows:
    def __init__(self, prefix):
        self.drive, self.started = prefix / "drive_c", []
        self.state = self.drive / "users" / "nurse" / "AppData" / "Local" / "corneafed"
        self.variables = _VARIABLES | {
            **{name: os.environ[name] for name in ("PATH", "HOME")},
            **{"WINEPREFIX": str(prefix), "WINEDEBUG": "-all", "LANG": "C.UTF-8"},
            **{"USER": "nurse", "OMP_NUM_THREADS": "1"},
            "PYTHONHOME": r"C:\another Python",  # which the bundle must ignore
        }

    def install(self):
        self.drive.mkdir(parents=True)
        self.run("winecfg", "-v", "win10").finish()
        library = self.drive / "windows" / "system32" / "bcryptprimitives.dll"
        build = ["x86_64-w64-mingw32-gcc", "-shared", "-o", library, "-xc", "-", "-ladvapi32"]
        subprocess.run(build, input=_PROCESS_PRNG, text=True, check=True)
        # The browser only notes what it is asked to open.
        self.set(r"HKCR\http\shell\open\command", "", r"cmd /c echo %1>> C:\browsed.txt")
        self.shut_down()

    def boot(self):
        """Keep Wine running between programs, until `shut_down`."""
        subprocess.run(["wineserver", "--persistent"], env=self.variables, check=True)

    def log_on(self):
        """Start what the registry says to start at log-on, as Explorer would."""
        return self.run(
            *self._python(f"""
import subprocess, sys, winreg
key = winreg.OpenKey(winreg.HKEY_CURRENT_USER, {RUN.partition(chr(92))[2]!r})
sys.exit(subprocess.call(winreg.EnumValue(key, 0)[1]))
""")
        )

    def processes(self, *commands):
        """Return the ids of this prefix's processes whose command line has one of `commands`."""
        found, own = [], f"WINEPREFIX={self.variables['WINEPREFIX']}".encode()
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                line = (process / "cmdline").read_text(errors="replace").replace("\0", " ")
                if any(each in line for each in commands) and own in (
                    process / "environ"
                ).read_bytes().split(b"\0"):
                    found.append(int(process.name))
        return found

    def unpack(self, archive, name):
        with zipfile.ZipFile(archive) as packed:
            packed.extractall(self.drive / name)
        self.bundle = self.drive / name

    def path(self, path):
        return PureWindowsPath("C:/", path.relative_to(self.drive))

    def run(self, *words, folder=None):
        return Program(self, words, folder or self.drive)

    def command(self, *arguments):
        return self.run("cmd", "/c", "corneafed.cmd", *arguments, folder=self.bundle)

    def python(self, code):
        return self.run(*self._python(code)).finish()

    def _python(self, code):
        return self.bundle / "python" / "python.exe", "-c", code

    def set(self, key, name, value, kind="REG_SZ"):
        which = ["/v", name] if name else ["/ve"]
        self.run("reg", "add", key, *which, "/t", kind, "/d", value, "/f").finish()

    def browsed(self):
        file = self.drive / "browsed.txt"
        return file.read_text().split() if file.exists() else []

    def shut_down(self):
        """End every program of this prefix, and of no other."""
        for option in ("--kill", "--wait"):
            subprocess.run(["wineserver", option], env=self.variables)
        for process in self.started:
            process.wait()

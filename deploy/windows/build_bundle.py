"""Builds dist/corneafed-VERSION-windows.zip, which holds Python and all that corneafed needs.

Run it on Linux or Windows, with `micromamba` on the PATH:

    python deploy/windows/build_bundle.py [FOLDER]
"""

import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib.metadata import PackageMetadata, distributions
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[1]
CONSTRAINTS = REPOSITORY / "constraints.txt"
PYTHON = "3.12"

# With this file beside it, Python ignores every other Python's variables, registry keys and
# packages. So do the processes that it starts.
SEARCH_PATH = ("DLLs", "Lib", "Lib/site-packages")
UNUSED_IN_PYTHON = (
    *("DLLs/_test*", "DLLs/*_test.pyd", "DLLs/_tkinter.pyd", "DLLs/xxlimited*"),
    *("Lib/ensurepip", "Lib/idlelib", "Lib/lib2to3", "Lib/test", "Lib/tkinter", "Lib/turtle*"),
    *("Lib/site-packages", "Lib/venv", "**/__pycache__"),
)
UNUSED_IN_PACKAGES = (
    *("**/tests", "pydicom/data/test_files", "**/*.h", "**/*.hpp", "**/*.a", "**/*.lib"),
    *("torch/include", "torch/bin", "torch/share", "cv2/opencv_videoio_ffmpeg*"),
    *("bin", "uv", "uv-*", ".lock"),  # Flower wants uv only to install code that it is sent
    *("*/direct_url.json", "*/uv_cache.json"),  # they describe the machine that built this
)


def build(out: Path) -> Path:
    """Build the bundle into the folder `out`, and return its path."""
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        bundle = work / "bundle"
        contents = add_python(bundle, work)
        packages = add_packages(bundle / "python" / "Lib" / "site-packages", work)
        contents += [(each["Name"], each["Version"], licence_of(each)) for each in packages]
        for file in (HERE / "bundle").iterdir():
            write_text(bundle / file.name, file.read_text("utf-8"))
        shutil.copy(REPOSITORY / "LICENSE", bundle / "licences" / "Apache-2.0.txt")
        rows = (f"{name:<26}{version:<20}{licence}\n" for name, version, licence in contents)
        write_text(bundle / "licences" / "contents.txt", "".join(rows))
        (version,) = (each["Version"] for each in packages if each["Name"] == "corneafed")
        return pack(bundle, out / f"corneafed-{version}-windows.zip")


def add_python(bundle: Path, work: Path) -> list[tuple[str, str, str]]:
    """Add Python and its libraries. Return the name, version and licence of each."""
    conda, python = work / "conda", bundle / "python"
    pins = [line for line in (HERE / "runtime.txt").read_text().splitlines() if line[0] != "#"]
    run(
        *("micromamba", "create", "--yes", "--quiet", "--no-deps", "--platform", "win-64"),
        *("--root-prefix", work / "mamba", "--prefix", conda),
        *("--override-channels", "--channel", "conda-forge", *pins),
    )
    for folder in ("DLLs", "Lib"):
        shutil.copytree(conda / folder, python / folder)
    for pattern in ("python*.exe", "*.dll", "Library/bin/*.dll"):
        for file in conda.glob(pattern):
            shutil.copy(file, python)  # beside python.exe, they are found with no PATH
    delete(python, UNUSED_IN_PYTHON)
    write_text(python / f"python{PYTHON.replace('.', '')}._pth", "\n".join(SEARCH_PATH))
    files = (next(conda.glob(f"conda-meta/{pin.replace('=', '-')}-*.json")) for pin in pins)
    records = [json.loads(file.read_bytes()) for file in files]
    for each in records:
        texts = Path(each["extracted_package_dir"], "info", "licenses")
        if each["license"] != "blessing":  # SQLite is in the public domain
            shutil.copytree(texts, bundle / "licences" / each["name"])
    return [(each["name"], each["version"], each["license"]) for each in records]


def add_packages(folder: Path, work: Path) -> list[PackageMetadata]:
    """Install corneafed and its dependencies. pip cannot choose those for another system."""
    pip = (sys.executable, "-m", "pip", "install", "--quiet", "--no-warn-conflicts")
    run(*pip, "--constraint", CONSTRAINTS, "--target", work / "uv", "uv")
    uv = (work / "uv" / "bin" / "uv", "--quiet", "--directory", REPOSITORY)
    run(*uv, "build", "--wheel", "--build-constraints", CONSTRAINTS.name, "--out-dir", work)
    run(
        *(*uv, "pip", "install", "--python", sys.executable, "--link-mode", "copy"),
        *("--python-platform", "x86_64-pc-windows-msvc", "--python-version", PYTHON),
        *("--only-binary", ":all:", "--constraints", CONSTRAINTS.name),
        *("--target", folder, next(work.glob("*.whl"))),
    )
    delete(folder, UNUSED_IN_PACKAGES)
    found = (each.metadata for each in distributions(path=[str(folder)]))
    return sorted(found, key=lambda each: each["Name"].lower())


def licence_of(package: PackageMetadata) -> str:
    """Return a licence's name, from whichever of three fields the package states it in."""
    classifiers = package.get_all("Classifier", [])
    names = [each.rpartition(" :: ")[2] for each in classifiers if each.startswith("License")]
    stated = package.get_all("License-Expression") or names or package.get_all("License", [])
    return ", ".join(stated).partition("\n")[0] or "see its .dist-info folder"


def pack(folder: Path, archive: Path) -> Path:
    archive.parent.mkdir(parents=True, exist_ok=True)
    partial = archive.with_suffix(".partial")
    with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as packed:
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            packed.write(file, file.relative_to(folder))
    return partial.replace(archive)


def delete(folder: Path, patterns: tuple[str, ...]) -> None:
    # In reverse, so that a folder goes after its contents.
    for path in sorted({path for each in patterns for path in folder.glob(each)}, reverse=True):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def write_text(path: Path, text: str) -> None:
    path.write_text(text, "utf-8", newline="\r\n")


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


if __name__ == "__main__":
    if not shutil.which("micromamba"):
        sys.exit("The bundle's Python comes from conda-forge, so put micromamba on the PATH.")
    built = build(Path(sys.argv[1]) if sys.argv[1:] else REPOSITORY / "dist")
    print(f"{built} ({built.stat().st_size / 1e6:.0f} MB)")

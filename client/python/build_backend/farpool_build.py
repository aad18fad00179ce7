"""The PEP 517 backend. Builds an abi3 wheel that contains every shared library except glibc's."""

import base64
import hashlib
import io
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

_PROJECT_DIRECTORY = Path(__file__).resolve().parents[1]
# An sdist has the repository's files in source/.
_SOURCE_ROOT = (_PROJECT_DIRECTORY / "source" if (_PROJECT_DIRECTORY / "source").is_dir()
                else _PROJECT_DIRECTORY.parents[1])
_SOURCE_PATHS = ("CMakeLists.txt", "LICENSE", "client/python", "deploy", "lib", "proto")
_GLIBC_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|resolv|nsl|util)\.so")


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: str | None = None) -> str:
    name = f"farpool-{_read_version()}"
    tag = f"cp311-abi3-{_get_platform_tag()}"
    with tempfile.TemporaryDirectory() as build_directory:
        package = _build_package(Path(build_directory))
        files = {f"farpool/{path.relative_to(package)}": path.read_bytes()
                 for path in sorted(package.rglob("*")) if path.is_file()}
        for library in _list_libraries(package / "_native.abi3.so"):
            files[f"farpool/_libraries/{library.name}"] = library.read_bytes()
            if notice := _read_copyright_notice(library):
                files[f"{name}.dist-info/licenses/{library.name}.txt"] = notice
    files[f"{name}.dist-info/licenses/LICENSE"] = (_SOURCE_ROOT / "LICENSE").read_bytes()
    files[f"{name}.dist-info/METADATA"] = _format_metadata()
    files[f"{name}.dist-info/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: {__name__}\nRoot-Is-Purelib: false\nTag: {tag}\n").encode()
    record_path = f"{name}.dist-info/RECORD"
    files[record_path] = "".join([*(_format_record(*item) for item in files.items()),
                                  f"{record_path},,\n"]).encode()
    with zipfile.ZipFile(Path(wheel_directory, f"{name}-{tag}.whl"), "w") as wheel:
        for path, data in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return f"{name}-{tag}.whl"


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    name = f"farpool-{_read_version()}"
    paths = {f"source/{path}": _SOURCE_ROOT / path for path in _SOURCE_PATHS} | {
        path: _PROJECT_DIRECTORY / path for path in ("pyproject.toml", "build_backend")}
    with tarfile.open(Path(sdist_directory, f"{name}.tar.gz"), "w:gz") as archive:
        for archive_path, path in paths.items():
            archive.add(path, f"{name}/{archive_path}",
                        filter=lambda entry: None if "__pycache__" in entry.name else entry)
        entry = tarfile.TarInfo(f"{name}/PKG-INFO")
        entry.size = len(metadata := _format_metadata())
        archive.addfile(entry, io.BytesIO(metadata))
    return f"{name}.tar.gz"


def _read_version() -> str:
    text = (_SOURCE_ROOT / "CMakeLists.txt").read_text()
    return str(re.findall(r"project\(farpool VERSION (\S+)", text)[0])


def _format_metadata() -> bytes:
    project = tomllib.loads((_PROJECT_DIRECTORY / "pyproject.toml").read_text())["project"]
    return (f"Metadata-Version: 2.2\nName: {project['name']}\nVersion: {_read_version()}\n"
            f"Summary: {project['description']}\n"
            f"Requires-Python: {project['requires-python']}\n").encode()


def _format_record(path: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    return f"{path},sha256={digest},{len(data)}\n"


def _get_platform_tag() -> str:
    library, version = platform.libc_ver()
    prefix = f"manylinux_{version.replace('.', '_')}" if library == "glibc" else "linux"
    return f"{prefix}_{platform.machine()}"


def _build_package(build_directory: Path) -> Path:
    if shutil.which("cmake") is None:
        sys.exit("building farpool requires CMake; deploy/setup.sh lists the build dependencies")
    # DT_RPATH, unlike DT_RUNPATH, also applies to the dependencies of the bundled libraries.
    subprocess.run(["cmake", "-S", _SOURCE_ROOT, "-B", build_directory, "--log-level=WARNING",
                    "-DCMAKE_BUILD_TYPE=Release", "-DFARPOOL_PROGRAMS=OFF", "-DFARPOOL_PYTHON=ON",
                    f"-DPython3_EXECUTABLE={sys.executable}",
                    "-DCMAKE_BUILD_RPATH=$ORIGIN/_libraries",
                    "-DCMAKE_MODULE_LINKER_FLAGS=-s -Wl,--disable-new-dtags"], check=True)
    subprocess.run(["cmake", "--build", build_directory, "--target", "farpool_python",
                    "--parallel", str(os.cpu_count() or 1)], check=True)
    return build_directory / "share/farpool/python/farpool"


def _list_libraries(extension: Path) -> list[Path]:
    listing = subprocess.run(["ldd", extension], check=True, capture_output=True, text=True).stdout
    paths = map(Path, re.findall(r"=> (/.*) \(0x", listing))
    return [path for path in paths if not _GLIBC_LIBRARY.match(path.name)]


def _read_copyright_notice(library: Path) -> bytes | None:
    """Returns the notice of the Debian package that owns `library`, if there is one."""
    if shutil.which("dpkg-query") is None:
        return None
    owner = subprocess.run(["dpkg-query", "--search", f"*/{library.resolve().name}"],
                           capture_output=True, text=True).stdout.partition(":")[0]
    notice = Path("/usr/share/doc", owner, "copyright")
    return notice.read_bytes() if owner and notice.is_file() else None

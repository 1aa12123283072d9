"""Makes a release's files from its wheels: pack.py FOLDER RELEASE_URL

Maturin builds one wheel for each platform, and each holds only the binary. From the wheels in FOLDER this writes,
beside them, an archive and an npm package for each platform, the npm package that picks among those, the install
script, and SHA256SUMS. RELEASE_URL is where the install script will find the files.
"""

import hashlib
import io
import json
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parent
# A part of a wheel's platform tag, and Node's word for it.
SYSTEMS = {"linux": "linux", "macosx": "darwin", "win": "win32"}
PROCESSORS = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64", "arm64": "arm64"}
PROGRAMS = {"skillway", "skillway.exe", "launcher.mjs"}

Files = dict[str, bytes]


def platform_of(wheel: Path) -> tuple[str, str]:
    tag = wheel.stem.rsplit("-", 1)[1]
    [system] = {word for part, word in SYSTEMS.items() if part in tag}
    [processor] = {word for part, word in PROCESSORS.items() if part in tag}
    return system, processor


def binary_in(wheel: Path) -> Files:
    with zipfile.ZipFile(wheel) as archive:
        [path] = [path for path in archive.namelist() if ".data/scripts/" in path]
        return {Path(path).name: archive.read(path)}


def write_tar(path: Path, files: Files, folder: str = "") -> None:
    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(folder + name)
            member.size = len(content)
            member.mode = 0o755 if name in PROGRAMS else 0o644
            archive.addfile(member, io.BytesIO(content))


def write_zip(path: Path, files: Files) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def write_npm_package(folder: Path, manifest: dict[str, object], files: Files) -> None:
    files = files | {"package.json": json.dumps(manifest, indent=2).encode()}
    write_tar(folder / f"{manifest['name']}-{manifest['version']}.tgz", files, "package/")


def main(folder: Path, release_url: str) -> None:
    workspace = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["package"]
    command = tomllib.loads((REPOSITORY / "crates/skillway-cli/Cargo.toml").read_text())["package"]
    about = {"version": workspace["version"], "license": workspace["license"], "description": command["description"]}
    licences = {file.name: file.read_bytes() for file in sorted(REPOSITORY.glob("LICENSE-*"))}

    platform_packages = {}
    for wheel in sorted(folder.glob("*.whl")):
        system, processor = platform_of(wheel)
        name = f"skillway-{system}-{processor}"
        files = binary_in(wheel) | licences
        if system == "win32":
            write_zip(folder / f"{name}.zip", files)
        else:
            write_tar(folder / f"{name}.tar.gz", files)
        write_npm_package(folder, {"name": name, **about, "os": [system], "cpu": [processor]}, files)
        platform_packages[name] = about["version"]
    if not platform_packages:
        sys.exit(f"{folder} has no wheel; run `maturin build --out {folder}` first")

    manifest = {
        "name": "skillway",
        **about,
        "bin": {"skillway": "launcher.mjs"},
        "optionalDependencies": platform_packages,
    }
    files = {file.name: file.read_bytes() for file in [HERE / "launcher.mjs", REPOSITORY / "README.md"]}
    write_npm_package(folder, manifest, files | licences)
    (folder / "install.sh").write_text((HERE / "install.sh").read_text().replace("@RELEASE_URL@", release_url))

    released = sorted(file for file in folder.iterdir() if file.name != "SHA256SUMS")
    sums = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in released]
    (folder / "SHA256SUMS").write_text("".join(sums))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2])

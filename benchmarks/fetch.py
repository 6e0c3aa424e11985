"""Download the wheels in wheels.tsv and keep the binaries inside them. Nothing in them is run."""

import argparse
import csv
import hashlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from benchmarks.corpus import DEFAULT_FOLDER, HEAD_SIZE, files, is_binary

MANIFEST = Path(__file__).with_name("wheels.tsv")


def download(wheel: dict[str, str], folder: Path) -> Path:
    target = ["--platform", wheel["platform"], "--python-version", wheel["python"]]
    options = ["--quiet", "--no-deps", "--only-binary=:all:", "--dest", str(folder), *target]
    command = [sys.executable, "-m", "pip", "download", *options, wheel["requirement"]]
    if subprocess.run(command, check=False).returncode:
        sys.exit(f"pip could not download {wheel['requirement']} for {wheel['platform']}")
    path = next(folder.glob("*.whl"))
    with path.open("rb") as stream:
        if hashlib.file_digest(stream, "sha256").hexdigest() != wheel["sha256"]:
            sys.exit(f"{path.name} does not have the SHA-256 that {MANIFEST.name} gives")
    return path


def unpack_binaries(wheel: Path, folder: Path) -> None:
    folder.mkdir()
    with zipfile.ZipFile(wheel) as archive:
        for entry in archive.infolist():
            with archive.open(entry) as stream:
                head = stream.read(HEAD_SIZE)
            if is_binary(entry.filename, head):
                archive.extract(entry, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path, default=DEFAULT_FOLDER)
    parser.add_argument("--match", default="", help="only wheels with this in their folder's name")
    options = parser.parse_args()
    options.corpus.mkdir(parents=True, exist_ok=True)
    for wheel in csv.DictReader(MANIFEST.read_text("utf-8-sig").splitlines(), delimiter="\t"):
        name = "-".join([*wheel["requirement"].split("=="), wheel["platform"]])
        if options.match in name and not (options.corpus / name).exists():
            print(name, flush=True)
            # A wheel's folder appears only when it is whole, so a broken run can be resumed.
            with tempfile.TemporaryDirectory(dir=options.corpus) as scratch:
                unpack_binaries(download(wheel, Path(scratch)), Path(scratch, name))
                Path(scratch, name).rename(options.corpus / name)
    print(f"{options.corpus} holds {len(files([options.corpus]))} binaries")


if __name__ == "__main__":
    main()

"""Checked downloads, which appear in the cache whole or not at all."""

import os
import shutil
import tempfile
import time
import zipfile
import zlib
from pathlib import Path, PureWindowsPath
from urllib.parse import urlsplit

from prosar_eval.data.electricity import RAW_NAME, prepare_electricity
from prosar_eval.data.folders import split_files
from prosar_eval.data.limits import MAX_UNPACKED_BYTES
from prosar_eval.data.messages import quoted
from prosar_eval.data.reading import read
from prosar_eval.data.registry import SPLITS, Benchmark, Mirror

_CONNECT_SECONDS = 3.0
_READ_SECONDS = 30.0
_RETRY_SECONDS = 600.0
# When each host last failed to answer, so that a run over many datasets waits for it only once.
_silent_hosts: dict[str, float] = {}


class DatasetUnavailable(OSError):
    """A named dataset is not on this machine and could not be downloaded."""


class _MirrorError(Exception):
    """One mirror gave no sound copy."""


def download(benchmark: Benchmark, target: Path) -> Path:
    """Fetch a dataset from its first working mirror to `target`, a file or a folder."""
    if os.environ.get("PROSAR_OFFLINE", "0") not in ("", "0"):
        raise _unavailable(benchmark, target, ["PROSAR_OFFLINE is set"])
    target.parent.mkdir(parents=True, exist_ok=True)
    reasons = []
    for mirror in benchmark.mirrors:
        # Beside the target, so that the last step is an atomic rename.
        with tempfile.TemporaryDirectory(prefix=".download-", dir=target.parent) as scratch:
            try:
                ready = _obtain(benchmark, mirror, Path(scratch))
            except _MirrorError as error:
                reasons.append(f"{urlsplit(mirror.urls[0]).netloc}: {error}")
                continue
            if ready.is_dir() and target.is_dir():  # half a pair, or another process was faster
                for file in ready.iterdir():
                    file.replace(target / file.name)
            else:
                ready.replace(target)
            return target
    raise _unavailable(benchmark, target, reasons)


def _unavailable(benchmark: Benchmark, target: Path, reasons: list[str]) -> DatasetUnavailable:
    name = benchmark.name
    wanted = (
        target.name if benchmark.archive == "forecast" else f"{name}_TRAIN.ts and {name}_TEST.ts"
    )
    folder = target.parent if benchmark.archive == "forecast" else target
    inside = benchmark.archive if benchmark.archive == "forecast" else f"{benchmark.archive}/{name}"
    url = benchmark.mirrors[-1].urls[0]
    wanted = url.rpartition("/")[2] if name == "Electricity" else wanted
    return DatasetUnavailable(
        f"{name} is not on this machine and was not downloaded ({'; '.join(reasons)}); "
        f"get {url} and put {wanted} in {folder} or in $PROSAR_DATA/{inside}"
    )


def prepare_from_archive(benchmark: Benchmark, archive: Path, target: Path) -> Path:
    """Prepare a table from its raw zip, which the user fetched by hand."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=target.parent) as scratch:
        try:
            return _checked(benchmark, [archive], Path(scratch)).replace(target)
        except _MirrorError as error:
            raise DatasetUnavailable(f"{archive}: {error}") from None


def _obtain(benchmark: Benchmark, mirror: Mirror, scratch: Path) -> Path:
    return _checked(
        benchmark, [_retrieve(url, mirror.sha256, scratch) for url in mirror.urls], scratch
    )


def _retrieve(url: str, sha256: str | None, scratch: Path) -> Path:
    host, path = urlsplit(url).netloc, scratch / url.rpartition("/")[2]
    if time.monotonic() < _silent_hosts.get(host, -float("inf")) + _RETRY_SECONDS:
        raise _MirrorError("no connection")
    import pooch
    import requests

    # pooch.retrieve would log to the terminal; its downloader and hash check are silent.
    downloader = pooch.HTTPDownloader(timeout=(_CONNECT_SECONDS, _READ_SECONDS), chunk_size=2**20)
    try:
        downloader(url, str(path), None)
    except requests.HTTPError as error:
        raise _MirrorError(str(error).partition(" for url")[0]) from None
    except (requests.ConnectionError, requests.Timeout):
        _silent_hosts[host] = time.monotonic()
        raise _MirrorError("no connection") from None
    except requests.RequestException:
        raise _MirrorError(f"the transfer of {path.name} broke off") from None
    if sha256 and pooch.file_hash(str(path)) != sha256:
        raise _MirrorError(f"{path.name} is damaged: its SHA-256 is not the published one")
    return path


def _checked(benchmark: Benchmark, files: list[Path], scratch: Path) -> Path:
    """The dataset as it is to be stored, once it has been read and has the right shape."""
    folder = scratch / "ready" / benchmark.name
    folder.mkdir(parents=True)
    pair = [f"{benchmark.name}_{split}.ts" for split in SPLITS]
    for file in files:
        if file.suffix == ".zip":
            _unpack(file, [RAW_NAME] if benchmark.archive == "forecast" else pair, folder)
        else:
            file.replace(folder / file.name)
    try:
        if benchmark.archive != "forecast":
            shapes = [read(file).values.shape for file in split_files(folder)]
            if len({shape[2] for shape in shapes}) != 1:
                raise ValueError("the TRAIN and TEST files are no pair")
            return folder
        table = folder / f"{benchmark.name}.csv"
        if (folder / RAW_NAME).exists():
            prepare_electricity(folder / RAW_NAME, table)
        if (shape := read(table).values.shape[1:]) != benchmark.shape:
            raise ValueError(f"it has the shape {shape}, not {benchmark.shape}")
        return table
    except (ValueError, TypeError) as error:
        reason = str(error).replace(f"{folder}{os.sep}", "").splitlines()[0]
        raise _MirrorError(f"{files[0].name} is damaged: {reason}") from None


def _unpack(path: Path, wanted: list[str], folder: Path) -> None:
    """Copy the wanted files out of a zip, from whichever of its folders holds them."""
    try:
        with zipfile.ZipFile(path) as archive:
            # Windows' rules are the stricter: both kinds of slash, and drive letters.
            members = {PureWindowsPath(member.filename): member for member in archive.infolist()}
            for place, member in members.items():
                if place.anchor or ".." in place.parts:
                    outside = quoted(member.filename)
                    raise _MirrorError(f"{path.name} is refused: {outside} lies outside its folder")
            for name in wanted:
                found = [place for place in members if place.name.lower() == name.lower()]
                if not found:
                    raise _MirrorError(f"{path.name} holds no {name}")
                member = members[min(found, key=lambda place: len(place.parts))]
                if member.file_size > MAX_UNPACKED_BYTES:
                    raise _MirrorError(
                        f"{path.name} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB"
                    )
                with archive.open(member) as packed, (folder / name).open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError):
        raise _MirrorError(f"{path.name} is damaged: it is not a complete zip file") from None

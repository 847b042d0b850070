"""Checked downloads, which appear in the cache whole or not at all."""

import hashlib
import os
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path, PureWindowsPath
from urllib.parse import urlsplit

from prosar_eval.data.electricity import RAW_NAME, prepare_electricity
from prosar_eval.data.files import atomic
from prosar_eval.data.limits import check_unpacked
from prosar_eval.data.messages import quoted
from prosar_eval.data.reading import read
from prosar_eval.data.registry import SPLITS, Benchmark, Mirror

Progress = Callable[[str, int, int], None]

# Zenodo refuses the names that HTTP libraries give themselves.
_HEADERS = {"User-Agent": "prosar-eval (time-series benchmark loader)"}
_TIMEOUTS = (15.0, 30.0)  # seconds to connect, and between bytes
_PAUSES = (0.0, 1.0, 4.0)  # seconds before each attempt
_BUSY = (408, 429, 500, 502, 503, 504)
_SILENT_SECONDS = 300.0
# When each host left every attempt unanswered, so that a run over many datasets waits only once.
_silent_hosts: dict[str, float] = {}


class DatasetUnavailable(OSError):
    """A named dataset is not on this machine and could not be downloaded."""


def download(benchmark: Benchmark, target: Path, progress: Progress | None) -> Path:
    """Fetch a dataset from its first working mirror to `target`, a file or a folder."""
    if os.environ.get("PROSAR_OFFLINE", "0") not in ("", "0"):
        raise _unavailable(benchmark, target, ["PROSAR_OFFLINE is set"])
    reasons = []
    for mirror in benchmark.mirrors:
        try:
            return store(benchmark, partial(_retrieve, mirror, progress), target)
        except DatasetUnavailable as error:
            reasons.append(f"{urlsplit(mirror.urls[0]).netloc}: {error}")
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


def store(benchmark: Benchmark, obtain: Callable[[Path], list[Path]], target: Path) -> Path:
    """Put the files that `obtain` gives, in a scratch folder, at `target` if they are sound."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=target.parent) as scratch:
        files = obtain(Path(scratch))
        try:
            ready = _checked(benchmark, files, Path(scratch))
        except (ValueError, TypeError) as error:
            reason = str(error).replace(f"{scratch}{os.sep}", "").splitlines()[0]
            raise DatasetUnavailable(f"{files[0].name} is damaged: {reason}") from None
        for file in ready:  # copied, since on Windows a moved file keeps the scratch's rights
            with atomic(target / file.name if len(ready) > 1 else target) as draft:
                shutil.copyfile(file, draft)
    return target


def _retrieve(mirror: Mirror, progress: Progress | None, scratch: Path) -> list[Path]:
    paths = [scratch / url.rpartition("/")[2] for url in mirror.urls]
    for url, path in zip(mirror.urls, paths, strict=True):
        _transfer(url, path, progress)
        with path.open("rb") as file:
            if mirror.sha256 not in (None, hashlib.file_digest(file, "sha256").hexdigest()):
                raise DatasetUnavailable(
                    f"{path.name} is damaged: its SHA-256 is not the known one"
                )
    return paths


def _transfer(url: str, path: Path, progress: Progress | None) -> None:
    import requests

    host, problem = urlsplit(url).netloc, None
    if time.monotonic() < _silent_hosts.get(host, -float("inf")) + _SILENT_SECONDS:
        raise DatasetUnavailable("no connection")
    for pause in _PAUSES:
        time.sleep(pause)
        try:
            with requests.get(url, headers=_HEADERS, timeout=_TIMEOUTS, stream=True) as reply:
                problem = f"{reply.status_code} {quoted(reply.reason)}"
                if reply.status_code in _BUSY:
                    continue
                if not reply.ok:
                    break
                problem = f"the transfer of {path.name} broke off"
                size = reply.headers.get("Content-Length", "")
                plain = size.isdigit() and "Content-Encoding" not in reply.headers
                with path.open("wb") as file:
                    for block in reply.iter_content(2**18):
                        file.write(block)
                        if progress:
                            progress(path.name, file.tell(), int(size) if plain else 0)
                return
        except requests.RequestException:
            continue
    if problem is None:
        _silent_hosts[host] = time.monotonic()
    raise DatasetUnavailable(problem or "no connection")


def _checked(benchmark: Benchmark, files: list[Path], folder: Path) -> list[Path]:
    """The files to be stored, once they have been read and have the right shape."""
    pair = [f"{benchmark.name}_{split}.ts" for split in SPLITS]
    if files[0].suffix == ".zip":
        files = _unpack(files[0], [RAW_NAME] if benchmark.archive == "forecast" else pair, folder)
    if files[0].name == RAW_NAME:
        prepare_electricity(files[0], table := folder / f"{benchmark.name}.csv")
        files = [table]
    shapes = [read(file).values.shape[1:] for file in files]
    if benchmark.shape not in (None, shapes[0]):
        raise ValueError(f"it has the shape {shapes[0]}, not {benchmark.shape}")
    if shapes[0][1] != shapes[-1][1]:
        raise ValueError("the TRAIN and TEST files are no pair")
    return files


def _unpack(path: Path, wanted: list[str], folder: Path) -> list[Path]:
    """Copy the wanted files out of a zip, from whichever of its folders holds them."""
    try:
        check_unpacked(path)
        with zipfile.ZipFile(path) as archive:
            # Windows' rules are the stricter: both kinds of slash, and drive letters.
            members = {PureWindowsPath(name): name for name in archive.namelist()}
            for place, member in members.items():
                if place.anchor or ".." in place.parts:
                    raise ValueError(f"{quoted(member)} lies outside its folder")
            for name in wanted:
                if not (
                    found := [place for place in members if place.name.lower() == name.lower()]
                ):
                    raise ValueError(f"it holds no {name}")
                member = members[min(found, key=lambda place: len(place.parts))]
                with archive.open(member) as packed, (folder / name).open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
    except zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError:
        raise ValueError("it is not a complete zip file") from None
    return [folder / name for name in wanted]

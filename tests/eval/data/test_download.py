"""Downloads, from a server on loopback."""

import hashlib
import socket
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from prosar_eval import BENCHMARKS, DatasetUnavailable, fetch, load
from prosar_eval.data import download
from prosar_eval.data.registry import Mirror

TS = "@classLabel true a\n@data\n1,2,3:a\n"
PAIR = {"Libras/Libras_TRAIN.ts": TS, "Libras/Libras_TEST.ts": TS, "Libras/Libras.png": "x"}
TABLE = "date,OT\n2020-01-01,1\n2020-01-02,2\n"


class Handler(SimpleHTTPRequestHandler):
    """Refuses libraries' own User-Agent, as Zenodo does, and has each of `troubles` once."""

    troubles = ()

    def do_GET(self):
        trouble = self.troubles.pop(0) if self.troubles else None
        if self.headers["User-Agent"].lower().startswith("python"):
            self.send_error(403)
        elif trouble == "busy":
            self.send_error(503)
        elif trouble == "redirect":
            self.send_response(302)
            self.send_header("Location", self.path + "?moved")
            self.end_headers()
        elif trouble in ("stall", "stall in the body"):
            if trouble != "stall":
                self.send_head().close()
            self.rfile.read(1)  # until the client hangs up
        else:
            super().do_GET()

    def log_message(self, *args):
        pass

    def copyfile(self, source, target):
        target.write(source.read(10 if "cut" in self.path else -1))


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A served folder, with every real address taken out of the registry."""
    (folder := tmp_path / "site").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for name, benchmark in BENCHMARKS.items():
        monkeypatch.setitem(BENCHMARKS, name, replace(benchmark, mirrors=()))
    monkeypatch.setattr(download, "_silent_hosts", {})
    monkeypatch.setattr(download, "_PAUSES", (0, 0, 0))
    monkeypatch.setattr(Handler, "troubles", [])
    monkeypatch.setenv("PROSAR_OFFLINE", "0")
    monkeypatch.setenv("PROSAR_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("PROSAR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(name, content):
        if isinstance(content, dict):
            with zipfile.ZipFile(folder / name, "w") as archive:
                for member, text in content.items():
                    archive.writestr(member, text)
        elif content is not None:
            (folder / name).write_text(content)
        return f"http://127.0.0.1:{server.server_port}/{name}"

    def register(name, *mirrors, **changes):
        monkeypatch.setitem(BENCHMARKS, name, replace(BENCHMARKS[name], mirrors=mirrors, **changes))

    def cached():
        return sorted(path.name for path in tmp_path.glob("cache/*/**/*"))

    yield SimpleNamespace(folder=folder, publish=publish, register=register, cached=cached)
    server.shutdown()
    server.server_close()


def test_table_is_downloaded_once_and_silently(site, capfd):
    sha256 = hashlib.sha256(TABLE.encode()).hexdigest()
    site.register("ETTh1", Mirror((site.publish("ETTh1.csv", TABLE),), sha256), shape=(2, 1))
    fetch("etth1")
    (site.folder / "ETTh1.csv").unlink()
    assert load("etth1").train.values.tolist() == [[[1], [2]]]
    assert site.cached() == ["ETTh1.csv"]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("zipped", [True, False])
def test_next_mirror_is_tried(site, zipped):
    files = {"Libras.zip": PAIR} if zipped else {"Libras_TRAIN.ts": TS, "Libras_TEST.ts": TS}
    good = Mirror(tuple(site.publish(*file) for file in files.items()))
    site.register("Libras", Mirror((site.publish("gone.zip", None),)), good)
    assert load("libras").test.values.tolist() == [[[1], [2], [3]]]
    assert site.cached() == ["Libras", "Libras_TEST.ts", "Libras_TRAIN.ts"]


@pytest.mark.parametrize(
    ("name", "file", "content", "sha256", "message"),
    [
        ("ETTh1", "ETTh1.csv", TABLE, "0" * 64, r"ETTh1\.csv is damaged: its SHA-256"),
        ("WTH", "WTH.csv", TABLE, None, r"WTH\.csv is damaged.*\(35064, 12\)"),
        ("WTH", "WTH.csv", "<html>Log in</html>", None, r"WTH\.csv is damaged"),
        ("WTH", "WTH.csv", None, None, "404"),
        ("Libras", "cut.zip", PAIR, None, "broke off"),
        ("Libras", "a.zip", "<html>", None, "not a complete zip"),
        ("Libras", "a.zip", {"Libras_TRAIN.ts": TS}, None, r"holds no Libras_TEST\.ts"),
        ("Libras", "a.zip", {**PAIR, "Libras_TEST.ts": TS[:-4]}, None, "cut short"),
        ("Libras", "a.zip", {**PAIR, "../up.txt": "x"}, None, r"'\.\./up\.txt' lies outside"),
        ("Libras", "a.zip", {**PAIR, "..\\up.txt": "x"}, None, "lies outside"),
        ("Libras", "a.zip", {**PAIR, "/top.txt": "x"}, None, "'/top.txt' lies outside"),
    ],
)
def test_bad_download_is_refused_and_leaves_nothing(site, name, file, content, sha256, message):
    site.register(name, Mirror((site.publish(file, content),), sha256))
    with pytest.raises(DatasetUnavailable, match=message) as caught:
        fetch(name)
    assert "\n" not in str(caught.value)
    assert site.cached() == []


@pytest.mark.parametrize("trouble", ["stall", "stall in the body", "busy", "redirect"])
def test_passing_trouble_is_overcome_and_progress_is_told(site, monkeypatch, trouble):
    monkeypatch.setattr(download, "_TIMEOUTS", (5, 0.5))
    site.register("WTH", Mirror((site.publish("WTH.csv", TABLE),)), shape=(2, 1))
    Handler.troubles.append(trouble)
    told = []
    assert load("WTH", progress=lambda *call: told.append(call)).train.values.sum() == 3
    assert told[-1] == ("WTH.csv", len(TABLE), len(TABLE))
    assert not download._silent_hosts


def test_a_changed_dataset_has_only_its_pinned_copy():
    (mirror,) = BENCHMARKS["CharacterTrajectories"].mirrors
    assert mirror.sha256


def test_a_silent_host_is_waited_for_once(site, monkeypatch):
    monkeypatch.setattr(download, "_TIMEOUTS", (5, 0.05))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for name in ("LSST", "NATOPS", "Heartbeat"):
            site.register(name, Mirror((f"http://127.0.0.1:{silent.getsockname()[1]}/{name}.zip",)))
            with pytest.raises(DatasetUnavailable, match=f"no connection.*put {name}_TRAIN"):
                fetch(name)
        silent.setblocking(False)
        for _ in download._PAUSES:
            silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


ELECTRICITY_ZIP = BENCHMARKS["Electricity"].mirrors[0].urls[0].rpartition("/")[2]


@pytest.mark.parametrize(
    ("name", "by_hand"),
    [(ELECTRICITY_ZIP, False), (ELECTRICITY_ZIP, True), ("LD2011_2014.txt.zip", True)],
)
def test_electricity_is_prepared_from_the_raw_zip(site, tmp_path, name, by_hand):
    stamps = pd.date_range("2011-01-01 00:15", "2012-01-10", freq="15min")
    clients = {
        "MT_001": np.arange(len(stamps)) + 0.5,
        "MT_002": 1.0 * (stamps > "2012-01-08"),
        "MT_003": 1.0 * (stamps > "2012-01-01"),
    }
    raw = pd.DataFrame(clients, index=stamps).to_csv(sep=";", decimal=",")
    url = site.publish(name, {"LD2011_2014.txt": raw})
    site.register("Electricity", Mirror((url + "-gone" * by_hand,)), shape=(9 * 24, 2))
    if by_hand:
        (tmp_path / "data").mkdir()
        site.folder.rename(tmp_path / "data/forecast")
    data = load("electricity").train
    assert (data.columns, data.times[0][0]) == (("MT_001", "MT_003"), pd.Timestamp("2012-01-01"))
    assert_array_equal(data.values[0, :, 0], clients["MT_001"].reshape(-1, 4).sum(axis=1)[8760:])
    assert site.cached() == ["Electricity.csv"]

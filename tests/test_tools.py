"""From each monitoring tool's output to the right recommendation, with no option."""

import gzip
import io
import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
import tool_outputs as outputs
from tool_outputs import AVAILABILITY, GOOD, probe

import jqsp_jax as jq
from jqsp_jax.ingest.presets import preset_names

PAGE = Path(__file__).parents[1].joinpath("docs/tools.md").read_text("utf-8")


class Export(NamedTuple):
    preset: str
    write: Callable
    suffix: str
    ms: int = 1  # in one unit of its times
    has_users: bool = True

    @property
    def users(self):
        return ["101", "102"] if self.has_users else ["local"]

    def saved(self, stem, calls):
        path = stem.with_suffix(self.suffix)
        path.write_bytes(self.write(calls).encode())
        return path


EXPORTS = {
    "curl": Export("curl", outputs.curl, ".jsonl", 1000, has_users=False),
    "k6 csv": Export("k6", outputs.k6_csv, ".csv"),
    "k6 csv with no tags": Export("k6", partial(outputs.k6_csv, tagged=False), ".csv", has_users=False),
    "k6 json": Export("k6", outputs.k6_json, ".json"),
    "jmeter": Export("jmeter", partial(outputs.jmeter, hosts=False), ".jtl", has_users=False),
    "jmeter with hosts": Export("jmeter", outputs.jmeter, ".jtl"),
    "locust": Export("locust", outputs.locust, ".csv", has_users=False),
    "locust history": Export("locust", outputs.locust_history, ".csv", has_users=False),
    "atlas ping": Export("atlas", outputs.atlas_ping, ".json"),
    "atlas http": Export("atlas", outputs.atlas_http, ".json"),
    "prometheus": Export("prometheus", outputs.prometheus, ".json", 1000),
    "prometheus with no location": Export(
        "prometheus", partial(outputs.prometheus, located=False), ".json", 1000, has_users=False
    ),
    "promtool": Export("prometheus", outputs.promtool, ".json", 1000),
    "influxdb 1": Export("influxdb", outputs.influx_1, ".csv", 1000),
    "influxdb 1 ping": Export("influxdb", outputs.influx_ping, ".csv"),
    "influxdb 2": Export("influxdb", outputs.influx_2, ".csv", 1000),
    "telegraf": Export("telegraf", outputs.telegraf, ".json", 1000),
}
each_export = pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)


def assert_holds_the_truth(data, export):
    pairs = data.frame().set_index(["user", "service"])
    assert list(pairs.index.unique("user")) == export.users
    for factor, user in enumerate(export.users, 1):
        took, availability = (cells for _, cells in pairs.loc[user].items())
        assert availability.to_dict() == pytest.approx(AVAILABILITY)
        assert (took[list(GOOD)] * export.ms / factor).to_dict() == pytest.approx(GOOD)
        assert took[availability == 0].isna().all()


@each_export
def test_an_export_leads_to_the_right_recommendation(export, tmp_path, notes):
    data = jq.read(export.saved(tmp_path / "log", probe(export.users)))
    assert f"preset {export.preset!r}" in notes.text
    assert_holds_the_truth(data, export)
    ranking = jq.recommend(jq.fit(data, "imean"), export.users[0], k=4)
    assert list(ranking["service"]) == [*GOOD, "http://flaky/"]


@pytest.mark.slow
@each_export
def test_a_log_may_come_in_parts(export, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    first = export.saved(folder / "run-1", probe(export.users, range(3)))
    second = export.saved(folder / "run-2", probe(export.users, range(3, 6)))
    jq.fit(jq.read(first), "imean").save(tmp_path / "model")
    for data in jq.read([first, second]), jq.read(folder), jq.load(tmp_path / "model").update(second).data:
        assert_holds_the_truth(data, export)
        assert data.calls.count.sum() == 2 * jq.read(first).calls.count.sum()


@pytest.mark.slow
@each_export
def test_a_log_may_be_piped_or_gzipped(export, tmp_path, monkeypatch):
    content = export.write(probe(export.users)).encode()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    (tmp_path / "log.gz").write_bytes(gzip.compress(content))
    for source in "-", tmp_path / "log.gz":
        assert_holds_the_truth(jq.read(source), export)


@pytest.mark.slow
@each_export
def test_an_update_brings_the_first_failures(export, tmp_path):
    """A log with no failure lacks the fields that report one."""
    healthy = [call for call in probe(export.users, range(3)) if call.ok]
    broken = [call._replace(url=next(iter(GOOD))) for call in probe(export.users, range(3, 9)) if not call.ok]
    model = jq.fit(jq.read(export.saved(tmp_path / "run-1", healthy)), "imean")
    model = model.update(export.saved(tmp_path / "run-2", broken))
    assert jq.recommend(model, export.users[0])["service"].iloc[-1] == next(iter(GOOD))


def test_each_machines_curl_log_is_a_user(tmp_path):
    for name, user in ("berlin", "101"), ("lisbon", "102"):
        EXPORTS["curl"].saved(tmp_path / name, probe([user]))
    took = jq.read(tmp_path).frame().query("service == 'http://carol/'").set_index("user")["time_total"]
    assert took.to_dict() == pytest.approx({"berlin": 0.04, "lisbon": 0.08})


@pytest.mark.parametrize(
    ("name", "attribute", "best"), [("rtdata.txt", "rt", "7"), ("tpdata.txt", "tp", "8")]
)
def test_the_name_of_a_wsdream_file_tells_its_attribute(name, attribute, best, tmp_path):
    (tmp_path / name).write_text("0 7 0 0.25\n0 7 1 0.75\n0 8 0 4\n1 8 1 2.5\n")
    data = jq.read(tmp_path / name)
    assert data.frame()[attribute].tolist() == [0.5, 4, 2.5]
    assert jq.recommend(jq.fit(data, "imean"), "0")["service"].iloc[0] == best


CALLS = probe(["101"])
SERIES = {"metric": {"__name__": "probe_duration_seconds", "instance": "a"}, "value": [outputs.START, "0.04"]}
HOPS = [{"hop": hop, "result": [{"rtt": 5.0 * hop}]} for hop in (1, 2)]
WRONG_EXPORTS = {
    "full-history": re.sub(r".*,GET,http.*\n", "", outputs.locust_history(CALLS)),
    "_stats.csv": "Method,Name,Error,Occurrences\nGET,/a,HTTPError(503),16\n",
    "one instant": json.dumps({"status": "success", "data": {"resultType": "vector", "result": [SERIES]}}),
    "error message of Prometheus": json.dumps({"status": "error", "errorType": "bad_data", "error": "1:5"}),
    "no function": re.sub(r'"__name__": "\w+", ', "", outputs.prometheus(CALLS)),
    "traceroutes": json.dumps([{"prb_id": 101, "dst_name": "a", "result": HOPS}]),
}


@pytest.mark.parametrize("advice", WRONG_EXPORTS)
def test_a_wrong_export_is_refused_with_the_way_to_the_right_one(advice, tmp_path):
    (tmp_path / "log").write_text(WRONG_EXPORTS[advice])
    with pytest.raises(jq.InputError, match=advice):
        jq.read(tmp_path / "log")


def test_durations_alone_bring_a_warning(tmp_path, notes):
    (tmp_path / "log").write_text(outputs.prometheus(CALLS).replace("probe_success", "other"))
    jq.read(tmp_path / "log")
    assert "failed calls may pass for fast ones" in notes.text


def test_a_label_may_be_kept_from_naming_the_user(tmp_path):
    (tmp_path / "log").write_text(outputs.prometheus(CALLS).replace("location", "region"))
    assert list(jq.read(tmp_path / "log").users.ids) == ["101"]
    assert list(jq.read(tmp_path / "log", ignore="region").users.ids) == ["local"]


def test_the_page_names_every_preset():
    assert [name for name in preset_names() if f"`{name}`" not in PAGE] == []


class Services(BaseHTTPRequestHandler):
    """Answers /STATUS/SECONDS with that status, after that time. /cut promises more than it sends."""

    def do_GET(self):
        _, status, seconds = ("/200/0" if self.path == "/cut" else self.path).split("/")
        time.sleep(float(seconds))
        self.send_response(int(status))
        self.send_header("Content-Length", "99" if self.path == "/cut" else "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def servers():
    """The addresses of a server that answers, a port that refuses, and one that never answers."""
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Services) as server,
        socket.socket() as refusing,
        socket.create_server(("127.0.0.1", 0)) as silent,
    ):
        refusing.bind(("127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield [f"http://127.0.0.1:{one.getsockname()[1]}" for one in (server.socket, refusing, silent)]
        server.shutdown()


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("sh")), reason="needs curl and a shell")
def test_the_pages_curl_loop_finds_the_best_server(servers, jqsp, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    web, refusing, silent = servers
    good = [f"{web}/200/0.02", f"{web}/200/0.2"]
    bad = [f"{web}/503/0", f"{web}/cut", refusing]
    Path("urls.txt").write_text("\n".join([*bad, *reversed(good)]) + "\n")
    # A proxy or a ~/.curlrc must not take the calls elsewhere.
    Path(".curlrc").touch()
    shell = partial(
        subprocess.run, shell=True, timeout=60, env={"PATH": os.environ["PATH"], "CURL_HOME": "."}
    )
    loop, commands = re.findall(r"^```sh\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[:2]
    assert len(loop.splitlines()) == 3
    shell(loop)
    # The loop's own limit would make the test wait long for a time-out.
    shell(f"curl -s -m 0.1 -w '%{{json}}\\n' {silent} >> curl.jsonl")
    calls = [json.loads(line) for line in Path("curl.jsonl").read_text().splitlines()]
    assert {call["exitcode"] for call in calls} == {0, 7, 18, 28}

    fit, recommend = (line.split()[1:] for line in commands.splitlines())
    assert "16 failed calls" in jqsp(*fit, "--model", "imean").stderr
    ranking = pd.read_csv(io.StringIO(jqsp(*recommend, "-k", 6, "-o", "-").stdout))
    assert list(ranking["service"][:2]) == good
    assert list(ranking["availability"]) == [1, 1, 0, 0, 0, 0]
    assert 0.2 <= ranking["time_total"][1] < 5

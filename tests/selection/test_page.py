"""The status page, read as HTML and opened in a browser."""

import json
import os
import re
import shutil
import stat
import subprocess
from base64 import b64decode
from html import unescape
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb

import jqsp_jax as jq
from jqsp_jax.selection.page import incidents, scope, wording

AWKWARD = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    r"$\frac{a$ {{ 7*7 }}",
    "خدمة-الدفع",
    "東京-🚀",
    "left\u202eright\x1b[2J",
    "long-" + "x" * 3000 + "-end",
]


class Page(HTMLParser):
    """The tags and the text of a page, and the attributes of the heat map's cells by user and service."""

    def __init__(self, path):
        super().__init__()
        self.html = path.read_text("utf-8")
        self.tags, self.texts = [], []
        self.feed(self.html)
        self.text = " ".join("".join(self.texts).split())
        head, body = re.search(r'class="services">(.*?)</thead>(.*?)</table>', self.html, re.S).groups()
        self.services, self.users = (
            [unescape(name) for name in re.findall("<bdi[^>]*>(.*?)</bdi>", part)] for part in (head, body)
        )
        cells = iter(re.findall('<td class="(.*?)" title="(.*?)"', body))
        self.cells = {(user, service): next(cells) for user in self.users for service in self.services}

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def marked(self, mark):
        return {pair for pair, (classes, _) in self.cells.items() if mark in classes.split()}


def pairs(table):
    return set(zip(table["user"], table["service"], strict=True))


def page_of(model, folder, **options):
    return Page(jq.report(model, folder / "page.html", **options))


def fit_rows(rows, columns=("user", "service", "rt"), **options):
    return jq.fit(jq.read(pd.DataFrame(rows, columns=list(columns)), **options), "imean")


@pytest.fixture(scope="module")
def log():
    return jq.simulate_log(6, 12, days=3, incidents=2)


@pytest.fixture(scope="module")
def model(log):
    return jq.fit(log.data, "imean")


@pytest.fixture(scope="module")
def query(log):
    among = pd.DataFrame({"service": log.data.services.ids, "api": ["a", "b"] * 6, "cloud": [*"xyz"] * 4})
    return {"among": among, "per": "api", "fallback_across": "cloud"}


@pytest.fixture(scope="module")
def page(model, query, tmp_path_factory):
    return page_of(model, tmp_path_factory.mktemp("page"), **query)


@pytest.fixture(scope="module")
def small():
    return fit_rows([("a", "x", 10), ("a", "y", 20), ("b", "x", 40), ("b", "z", 30)])


@pytest.fixture(scope="module")
def awkward():
    """Awkward texts as users, services and groups. One service is down from hour 20 on."""
    calls = [
        (user, service, 1772409600 + 3600 * hour, 10 + at, "error" if at == 0 and hour >= 20 else "ok")
        for user in AWKWARD
        for at, service in enumerate(AWKWARD)
        for hour in range(30)
    ]
    context = pd.DataFrame({"service": AWKWARD, "<b>$api": (AWKWARD[::2] * 2)[:7], "host": AWKWARD})
    return fit_rows(calls, ["user", "service", "timestamp", "rt", "status"], services=context)


def test_the_map_tells_measured_from_predicted_and_failing(page, log):
    down = log.incidents.query("kind == 'outage'")["id"].item()
    assert {pair for pair in page.cells if pair[1] == down} == page.marked("fails")
    assert page.marked("measured") == pairs(log.data.frame()) - page.marked("fails")
    assert page.marked("predicted") == set(page.cells) - pairs(log.data.frame()) - page.marked("fails")


def test_the_map_has_the_models_values_and_its_shades_need_no_colour(page, model):
    expected = model.predict().set_index(["user", "service"])["rt"]
    colours = dict(re.findall(r"\.(s\d) \{ background: (#\w+)", page.html))
    lightness = {}
    for pair in set(page.cells) - page.marked("fails"):
        classes, title = page.cells[pair]
        assert float(title.split(",")[0]) == pytest.approx(expected[pair], rel=0.01)
        lightness[expected[pair]] = np.dot(to_rgb(colours[classes.split()[0]]), [0.21, 0.72, 0.07])
    steps = np.diff([lightness[value] for value in sorted(lightness)])
    assert (steps <= 0).all()
    assert (steps < -0.05).sum() == len(colours) - 1 > 3


def test_the_choices_are_those_of_recommend(page, model, query):
    best = jq.recommend(model, **query)
    for role in "choice", "fallback":
        assert page.marked(role) == pairs(best[best["role"] == role]) != set()


def test_each_incident_has_a_chart(page, log):
    for incident in log.incidents.itertuples():
        assert f"{incident.kind.capitalize()} of {incident.side} {incident.id}" in page.text
    charts = [b64decode(found["src"].split(",")[1]) for tag, found in page.tags if tag == "img"]
    assert len(charts) == len(log.incidents)
    assert all(ElementTree.fromstring(chart).tag.endswith("svg") for chart in charts)
    assert f"{len(log.data)} of 72 pairs" in page.text


def test_a_chart_follows_the_incident(model, log, monkeypatch):
    drawn = []
    monkeypatch.setattr(incidents, "draw_course", lambda *given, **_: drawn.append(given) or "")
    incidents.describe_incidents(model.data, jq.changes(model))
    for (course, since, until), factor in zip(drawn, log.incidents["factor"].fillna(0), strict=True):
        assert course.loc[since:until].median() == pytest.approx(factor, rel=0.25)
        assert course.loc[:since].median() == pytest.approx(1, rel=0.25)


def test_a_requirement_that_nothing_meets_is_shown(model, tmp_path):
    text = page_of(model, tmp_path, require="rt<0.00001").text
    assert "Usable choices 0 of 6" in text
    assert f"No service is likely to meet the requirements for: {' '.join(model.data.users.ids)}" in text


def test_a_change_of_choice_is_shown(model, log, tmp_path):
    down = log.incidents.query("kind == 'outage'")["id"].item()
    current = jq.recommend(model, k=1)
    current.loc[0, "service"] = down
    text = page_of(model, tmp_path, current=current).text
    assert "1 changed" in text
    assert f"changed from {down}" in text


def test_users_text_stays_text(awkward, page, tmp_path):
    shown = page_of(awkward, tmp_path, per="<b>$api")
    assert {tag for tag, _ in shown.tags} <= {tag for tag, _ in page.tags} | {"details", "summary"}
    assert not any(name.startswith("on") for _, found in shown.tags for name in found)
    assert all(text in shown.text for text in AWKWARD[:5])
    assert r"left\u202eright\x1b[2J" in shown.text
    assert not re.search("[\u202e\x1b]|x{600}", shown.html)
    links = [found[name] for _, found in shown.tags for name in ("src", "href") if name in found]
    assert all(link.startswith(("data:", "#")) for link in links)


def test_a_large_model_is_cut_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(scope, "_PAIRS_RANKED", 3000)
    model = jq.fit(jq.simulate(120, 200, attributes=["rt"]), "imean")
    shown = page_of(model, tmp_path)
    assert (len(shown.users), len(shown.services)) == (15, 60)
    assert "15 of 120 users" in shown.text
    assert "60 of 200 services" in shown.text
    assert shown.marked("choice") == pairs(jq.recommend(model, shown.users, 1))
    left_out = model.data.users.ids.difference(shown.users)[0]
    two = model.data.services.ids[:2]
    assert set(page_of(model, tmp_path, user=left_out, among=iter(two)).cells) == {(left_out, s) for s in two}


@pytest.mark.parametrize(("per", "across"), [("role", None), ("source", "role"), ("rank", "source")])
def test_columns_may_be_named_like_those_of_a_result(small, tmp_path, per, across):
    among = pd.DataFrame({"service": [*"xyz"], per: "all", across or "other": [*"pqr"]})
    shown = page_of(small, tmp_path, among=among, per=per, fallback_across=across)
    assert shown.marked("choice") == pairs(jq.recommend(small, k=1))
    assert "a all x rt 10 measured" in shown.text


def test_one_pair(tmp_path):
    shown = page_of(fit_rows([("a", "x", 10)]), tmp_path)
    assert shown.marked("choice") == shown.marked("measured") == {("a", "x")}
    assert "cannot show incidents" in shown.text


def test_a_node_of_a_mesh_is_not_shown_as_its_own_service(tmp_path):
    rows = [(a, b, 10 + ord(b)) for a in "abcd" for b in "abcd" if a != b]
    shown = page_of(fit_rows(rows, ["source", "destination", "rt"]), tmp_path)
    assert shown.marked("itself") == {(node, node) for node in "abcd"}
    assert "12 of 12 pairs" in shown.text


def test_a_user_who_has_rated_everything_has_no_choice(tmp_path):
    shown = page_of(
        fit_rows([("a", "x", 5), ("a", "y", 2), ("b", "x", 4)], ["user", "item", "rating"]), tmp_path
    )
    assert shown.marked("choice") == {("b", "y")}
    assert "No service is left to choose for: a " in shown.text


def test_the_page_is_as_private_as_the_model_and_replaces_only_a_page(small, jqsp, tmp_path):
    source, output = tmp_path / "model.html", tmp_path / "page.html"
    small.save(source)
    source.chmod(0o600)
    for _ in range(2):
        assert "Wrote" in jqsp("report", source, "-o", output).stderr
    assert stat.S_IMODE(output.stat().st_mode) == 0o600
    output.write_text("<!doctype html><title>Mine</title>")
    for other in source, output:
        before = other.read_bytes()
        assert "would destroy it" in jqsp("report", source, "-o", other, code=2).stderr
        assert other.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("m.jqsp", "--output page.html"),
        ("m.jqsp -o page.csv", "ends in .html"),
        ("m.jqsp -o p.html --all-runs", "--all-runs is for a benchmark's folder"),
        ("m.jqsp -o p.html --per kind", "unknown column"),
        (". --per api", "--per is for the page of a model"),
        ("absent.jqsp -o p.html", "no such model file"),
        ("absent", "holds no finished run"),
    ],
)
def test_mistakes_are_refused(small, jqsp, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    small.save("m.jqsp")
    assert message in " ".join(jqsp("report", *arguments.split(), code=2).stderr.lower().split())
    assert [path.name for path in tmp_path.iterdir()] == ["m.jqsp"]


def test_rounding_never_claims_all_or_none():
    shares = [0, 0.0001, 0.004, 0.5, 0.996, 0.99999, 1]
    spelt = ["0%", "under 0.1%", "0.4%", "50%", "99.6%", "over 99.9%", "100%"]
    assert list(map(wording.percent, shares)) == spelt


# The page allows no script, so this one holds it in a frame of a phone's width and measures it from outside.
PHONE = """<iframe src="page.html" style="width: 360px; height: 700px; border: 0"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  all("details").forEach(one => one.open = true);
  const mark = cell => frames[0].getComputedStyle(cell, "::after").width;
  document.querySelector("pre").textContent = JSON.stringify({
    width: page.documentElement.scrollWidth,
    charts: all("img").map(image => image.naturalWidth > 0),
    cell: Math.min(...all(".map tbody td").map(cell => cell.getBoundingClientRect().width)),
    labels: Math.max(...all(".map tbody th").map(label => label.getBoundingClientRect().width)),
    marks: [...new Set(all("td.measured").map(mark))],
    fetched: frames[0].performance.getEntriesByType("resource").map(entry => entry.name),
    scripts: all("script").length,
  });
};
</script>"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page_fits_a_phone_in_a_browser(awkward, tmp_path):
    jq.report(awkward, tmp_path / "page.html", per="<b>$api", fallback_across="host")
    (tmp_path / "phone.html").write_text(PHONE)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update allow-file-access-from-files enable-logging=stderr dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    done = subprocess.run(
        [*command, (tmp_path / "phone.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    seen = json.loads(re.search("<pre>(.*?)</pre>", done.stdout)[1])
    assert seen["width"] <= 360
    assert seen["cell"] >= 18
    assert seen["labels"] < 360 / 2
    assert seen["charts"] == [True]
    assert seen["marks"] == ["6px"]
    assert seen["fetched"] == []
    assert seen["scripts"] == 0
    assert "Content Security Policy" not in done.stderr

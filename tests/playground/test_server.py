import mimetypes
from pathlib import Path

import numpy as np
import pytest
from starlette.testclient import TestClient

import jaxlogreg
from jaxlogreg.playground.server import MAX_BYTES, application

GENERATION = {"points": 80, "class_zero": 30, "source_seed": 3}
TRAINING = {
    "learning_rate": [0.5],
    "epochs": 20,
    "optimizer": "sgd",
    "loss": "cross_entropy",
    "batch_size": "full",
    "init": "ones",
    "scale": 0.01,
}
TWO_POINTS = TRAINING | {"points": [[0, 0, 0], [1, 1, 1]]}


@pytest.fixture
def client():
    return TestClient(application(), base_url="http://127.0.0.1:8765")


def save_export(client, request):
    """The files go to a folder that the server knows nothing of, as a browser's downloads do."""
    Path("downloads").mkdir(exist_ok=True)
    answer = client.post("/api/export", json=request).json()
    for name, text in answer["files"].items():
        path = Path("downloads", name)
        (path.with_stem(f"{path.stem} (1)") if path.exists() else path).write_text(text)
    return Path("downloads", answer["config"])


@pytest.mark.slow
def test_each_of_several_exports_to_one_folder_repeats_its_own_training(client):
    points = client.post("/api/generate", json=GENERATION).json()["points"]
    first = TRAINING | {"points": points}
    requests = [first, first | {"points": [[900, 1, 0], *points[1:]]}, first | {"learning_rate": [0.1]}, first]
    configs = [save_export(client, request) for request in requests]
    for number, (config, request) in enumerate(zip(configs, requests, strict=True)):
        last = client.post("/api/train", json=request).json()["runs"][0]["epochs"][-1]
        np.testing.assert_allclose(jaxlogreg.run(config, f"run-{number}").best.theta[0], last[:3], rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("origin", "first_lines"),
    [
        ({"generated": GENERATION}, None),
        ({}, ['"x1","x2","y"', "1"]),
        ({"columns": ["2020", "Größe, cm", "1"], "labels": ["-1", "1"]}, ['"2020","Größe, cm","1"', "1"]),
        ({"columns": ["id", "b", "dose"], "labels": ["0.25", "0.75"]}, ['"id","b","dose"', '"0.75"']),
        ({"columns": ["=1+1", "@b", "-c"], "labels": ["#", "+"]}, ['"\'=1+1","\'@b","\'-c"', '"\'+"']),
    ],
)
def test_an_exported_config_repeats_the_training(client, origin, first_lines):
    points = client.post("/api/generate", json=GENERATION).json()["points"]
    if first_lines:
        points[0] = [900, 1, 1]
    request = TRAINING | {"points": points}
    last = client.post("/api/train", json=request).json()["runs"][0]["epochs"][-1]
    model = jaxlogreg.run(save_export(client, request | origin)).best
    np.testing.assert_allclose(last[:3], model.theta[0], rtol=1e-12)
    points = np.array(points)
    assert last[4] == pytest.approx(np.mean((last[0] + points[:, :2] @ last[1:3] > 0) == points[:, 2]))
    if first_lines:
        header, label = first_lines
        (saved,) = Path("downloads").glob("points-*.csv")
        assert saved.read_text().splitlines()[:2] == [header, f"900,1,{label}"]


@pytest.mark.parametrize(
    ("address", "suffix", "media_type"),
    [("/", ".html", "text/html"), ("/style.css", ".css", "text/css"), ("/main.js", ".js", "text/javascript")],
)
def test_the_systems_media_types_are_not_used(client, monkeypatch, address, suffix, media_type):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    assert mimetypes.guess_type(f"file{suffix}")[0] == "text/plain"
    assert client.get(address).headers["content-type"] == f"{media_type}; charset=utf-8"


def test_guards(client):
    assert client.get("/").status_code == 200
    assert client.get("/", headers={"Host": "other.example"}).status_code == 403
    assert client.post("/api/generate", json=GENERATION, headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
    assert client.post("/api/table", content=bytes(MAX_BYTES + 1)).status_code == 413
    assert client.get("/%2e%2e/server.py").status_code == 404


@pytest.mark.parametrize(
    ("action", "body", "message"),
    [
        ("generate", GENERATION | {"points": 10**9}, "“Total points” must be a whole number from 2 to 5,000."),
        ("generate", GENERATION | {"class_zero": 80}, "“In class 0” must be a whole number from 1 to 79,"),
        ("generate", GENERATION | {"class_zero": 0.5}, "“In class 0” must be a whole number"),
        ("generate", GENERATION | {"source": "clean.csv"}, "Reload the page."),
        ("train", TWO_POINTS | {"points": [[0, 0, 1]] * 2}, "All the points are in one class."),
        ("train", TWO_POINTS | {"points": [[0, 0, 1]] * 5001}, "2 to 5,000 points"),
        ("train", TWO_POINTS | {"learning_rate": [0.1, None]}, "“Learning rates” must be 1 to 6 numbers"),
        ("train", TWO_POINTS | {"learning_rate": [1, 2, 1]}, "“Learning rates” has 1 more than once."),
        ("export", TWO_POINTS | {"batch_size": ""}, "Choose a “Batch”"),
        ("train", "no form", "Reload the page."),
    ],
)
def test_bad_requests_are_explained_in_the_pages_words(client, action, body, message):
    response = client.post(f"/api/{action}", json=body)
    assert response.status_code == 400 and message in response.json()["error"]

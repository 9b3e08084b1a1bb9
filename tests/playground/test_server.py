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


@pytest.fixture
def client():
    return TestClient(application(), base_url="http://127.0.0.1:8765")


@pytest.mark.parametrize("generated", [GENERATION, None])
def test_an_exported_config_repeats_the_training(client, generated):
    points = client.post("/api/generate", json=GENERATION).json()["points"] + [[900, 1, 1]] * (not generated)
    request = TRAINING | {"points": points, "generated": generated}
    last = client.post("/api/train", json=request).json()["runs"][0]["epochs"][-1]
    for name, text in client.post("/api/export", json=request).json()["files"].items():
        Path(name).write_text(text)
    model, points = jaxlogreg.run("playground.toml").best, np.array(points)
    np.testing.assert_allclose(last[:3], model.theta[0], rtol=1e-12)
    assert last[4] == pytest.approx(np.mean(model.predict(points[:, :2]) == points[:, 2]))


def test_a_file_with_no_header(client):
    content = b"1,2,0\n3,4.5,1\n5,6,0\n"
    assert "tick “No header”" in client.post("/api/table", content=content).json()["error"]
    assert client.post("/api/table_without_header", content=content).json()["features"][1]["values"] == [2, 4.5, 6]


def test_guards(client):
    assert client.get("/").status_code == 200
    assert client.get("/", headers={"Host": "other.example"}).status_code == 403
    assert client.post("/api/generate", json=GENERATION, headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
    assert client.post("/api/table", content=bytes(MAX_BYTES + 1)).status_code == 413
    assert client.get("/%2e%2e/server.py").status_code == 404


@pytest.mark.parametrize(
    ("action", "body", "message"),
    [
        ("generate", {"json": GENERATION | {"points": 10**9}}, "points"),
        ("generate", {"json": GENERATION | {"class_zero": 80}}, "from 1 to 79"),
        ("generate", {"json": GENERATION | {"source": "clean.csv"}}, "source"),
        ("train", {"json": TRAINING | {"points": [[0, 0, 1]] * 2, "generated": None}}, "one class"),
        ("train", {"content": b"{"}, "JSON"),
        ("table", {"content": b"\xff\xfe"}, "UTF-8"),
        ("table", {"content": b"a,b\n1,2\n3,4\n5,6\n"}, "two classes"),
    ],
)
def test_bad_requests_are_explained(client, action, body, message):
    response = client.post(f"/api/{action}", **body)
    assert response.status_code == 400 and message in response.json()["error"]

"""How soon the playground answers a request to train 1,000 points for 500 epochs."""

import json
import re
import subprocess
import sys
from functools import partial
from http.client import HTTPConnection
from typing import Any

from experiments.benchmark import timing

ONLINE = {"batch_size": 1, "loss": "squared_error"}
RACE = {"learning_rate": [0.02, 0.3, 3]}


def _post(port: int, action: str, body: dict[str, Any]) -> dict[str, Any]:
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("POST", f"/api/{action}", json.dumps(body))
    answer = json.load(connection.getresponse())
    if "error" in answer:
        raise RuntimeError(answer["error"])
    return answer


def playground() -> None:
    timing.heading("playground", "1,000 points, 500 epochs", "First s", "Warm s")
    command = [sys.executable, "-m", "jaxlogreg", "playground", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(int(found[1]) for line in server.stderr if (found := re.search(r"127.0.0.1:(\d+)", line)))
            request = _post(port, "generate", {"points": 1000, "class_zero": 500, "source_seed": 0})
            request |= {"learning_rate": [0.1], "epochs": 500, "optimizer": "sgd"}
            request |= {"loss": "cross_entropy", "batch_size": "full", "init": "zeros", "scale": 0.01}
            cases = {
                "full batch": {},
                "full batch, three rates": RACE,
                "online": ONLINE,
                "online, three rates": ONLINE | RACE,
            }
            for name, changes in cases.items():
                train = partial(_post, port, "train", request | changes)
                timing.row(name, timing.once(train)[0], timing.best(train))
        finally:
            server.kill()

"""The main job through each interface other than the command. Each imports what it needs."""

import json
import time

BUNDLE = "mmdx_decomposition"


def python_api(scan):
    from spectralzoo import api

    api.load(BUNDLE, device="cpu")(scan)


def mlflow_model(scan, model_uri):
    from mlflow import pyfunc

    pyfunc.load_model(model_uri).predict({"image": scan})


def monai_label(scan, folder):
    """The seconds of the server's second request."""
    from tests.ecosystem.label_server import label_server

    form = {"params": json.dumps({"device": "cpu"})}
    with label_server(folder) as (session, url):
        for _ in range(2):
            start = time.perf_counter()
            query = {"image": str(scan), "output": "image"}
            session.post(f"{url}/infer/{BUNDLE}", params=query, data=form).raise_for_status()
        return time.perf_counter() - start

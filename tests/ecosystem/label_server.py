"""The real MONAI Label server, started as a user starts it."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager

import requests

from tests.conftest import ROOT

INSTALLED = ROOT / ".venv-label/.installed"


@contextmanager
def label_server(folder, **environment):
    """Run ``make label`` on a folder's ``app`` and ``studies``; yield a session and its URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "studies").mkdir(parents=True, exist_ok=True)
    command = ["make", "label", f"APP={folder}/app", f"STUDIES={folder}/studies", f"PORT={port}"]
    url, log = f"http://127.0.0.1:{port}", folder / "server.log"
    with (
        log.open("w") as output,
        requests.Session() as session,
        subprocess.Popen(
            command, cwd=ROOT, env=os.environ | environment, stdout=output, stderr=output
        ) as server,
    ):
        session.trust_env = False  # No proxy.
        try:
            while "Uvicorn running" not in log.read_text():
                assert server.poll() is None, log.read_text()
                time.sleep(0.5)
            yield session, url
        finally:
            server.terminate()

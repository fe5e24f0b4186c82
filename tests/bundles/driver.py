"""Run many commands in one new process, in which every connection fails and is logged.

``python -m tests.bundles.driver COMMANDS.json`` writes ``COMMANDS.<rank>.log``: for each command,
the addresses that it tried to reach.
"""

import json
import os
import runpy
import signal
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_CONTACTS = ("socket.connect", "socket.sendto", "socket.sendmsg")

# Each of these turns MLflow's usage reports off, and a user has none of them set.
_OF_A_TEST = ("PYTEST_CURRENT_TEST", "CI", "GITHUB_ACTIONS", "DO_NOT_TRACK")


def arguments(config, **flags):
    """The words of ``python -m monai.bundle`` for a config such as ``dect_generation/train``."""
    bundle, name = config.split("/")
    flags = {"config_file": ROOT / f"bundles/{bundle}/configs/{name}.json", **flags}
    return ["run", *(str(word) for name, value in flags.items() for word in (f"--{name}", value))]


def run_in_new_process(commands, folder, ranks=None):
    """Each rank's log, and the output. The commands run in `folder`, as for a user."""
    (folder / "commands.json").write_text(json.dumps(commands))
    variables = {
        name: value
        for name, value in os.environ.items()
        if not (name.startswith("MLFLOW") or name in _OF_A_TEST)
    }
    variables["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "common")])
    launcher = []
    if ranks:
        launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
        launcher += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
        variables["GLOO_SOCKET_IFNAME"] = socket.if_nameindex()[0][1]  # The loopback.
    command = [sys.executable, *launcher, "-m", "tests.bundles.driver", "commands.json"]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    logs = sorted(folder.glob("commands.*.log"))
    return [json.loads(path.read_bytes()) for path in logs], done.stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Fuse:
    """A training's handler that kills the process in a step, if it can remove a file."""

    def __init__(self, path, step):
        self.path, self.step = Path(path), step

    def attach(self, trainer):
        from ignite.engine import Events

        trainer.add_event_handler(Events.ITERATION_STARTED(once=self.step), self.blow)

    def blow(self):
        if self.path.exists():
            self.path.unlink()
            os.kill(os.getpid(), signal.SIGKILL)


def main(path):
    attempts, outcomes = [], []

    def refuse(event, details):
        if event in _LOOKUPS or (event in _CONTACTS and details[0].family != socket.AF_UNIX):
            attempts.append(str(details[event in _CONTACTS]))
            raise OSError("This test allows no connection.")

    sys.addaudithook(refuse)
    for words in json.loads(path.read_bytes()):
        sys.argv = ["monai.bundle", *words]
        runpy.run_module("monai.bundle", run_name="__main__", alter_sys=True)
        outcomes.append(attempts[:])
        attempts.clear()
    path.with_suffix(f".{os.environ.get('RANK', 0)}.log").write_text(json.dumps(outcomes))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

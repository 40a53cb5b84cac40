"""A real Slurm cluster of this one machine, on loopback, with its own ports and keys."""

import getpass
import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest


def free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


def configuration(folder):
    host, user = socket.gethostname().split(".")[0], getpass.getuser()
    controller_port, node_port = free_ports(2)
    settings = {
        "ClusterName": "omforge",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmctldPort": controller_port,
        "SlurmdPort": node_port,
        "CommunicationParameters": "NoInAddrAny,NoCtldInAddrAny",
        "SlurmUser": user,
        "SlurmdUser": user,
        "AuthInfo": f"socket={folder}/munge",
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": folder,
        "SlurmctldPidFile": folder / "controller.pid",
        "SlurmdPidFile": folder / "node.pid",
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SchedulerParameters": "batch_sched_delay=0",
        "MaxArraySize": 4,
        "SlurmdParameters": "config_overrides",
        "NodeName": f"{host} NodeAddr=127.0.0.1 CPUs=2",
        "PartitionName": f"edge Nodes={host}",  # Not the default, so it has to be passed on.
    }
    return "".join(f"{key}={value}\n" for key, value in settings.items())


@pytest.fixture(scope="session", autouse=True)
def cluster():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "slurm.conf").write_text(configuration(folder))
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o400)
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SLURM_CONF", str(folder / "slurm.conf"))

        def start(program, *flags):
            stack.callback(stack.enter_context(subprocess.Popen([f"/usr/sbin/{program}", *flags])).terminate)

        files = {"key-file": "key", "socket": "munge", "pid-file": "munge.pid", "seed-file": "seed"}
        start("munged", "--foreground", "--force", *(f"--{flag}={folder / name}" for flag, name in files.items()))
        wait_until((folder / "munge").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_until(lambda: "idle" in output_of("sinfo"))
        yield

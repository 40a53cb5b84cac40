import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import output_of, wait_until

ROOT = Path(__file__).parents[2]
OMFORGE = Path(os.environ.get("OMFORGE", ROOT / "build/bin/omforge")).resolve()
AWKWARD = 'it\'s $(touch hit) %j "x"'
# It reads a pipe, so it stays at work until the test lets it go.
HELD = {"model": "a.onnx", "name": "held", "class-names": "pipe"}


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / AWKWARD
    folder.mkdir()
    for name in ("a", AWKWARD):
        shutil.copy(ROOT / "tests/data/v1/model.onnx", folder / f"{name}.onnx")
    os.mkfifo(folder / "pipe")
    return folder


def start(folder, jobs, *flags):
    (folder / "jobs.json").write_text(json.dumps(jobs))
    command = [OMFORGE, "batch", "jobs.json", "--summary=summary.json", *flags]
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)


def submit(folder, jobs, *flags):
    return start(folder, jobs, "--executor=slurm", "--partition=edge", *flags)


def finish(batch):
    log = batch.communicate(timeout=120)[1]
    return batch.returncode, log


def column(folder, key):
    return {job["name"]: job[key] for job in json.loads((folder / "summary.json").read_text())["jobs"]}


def running_task(index):
    rows = [
        line.split() for line in output_of("squeue", "--noheader", "--states=running", "--format=%K %i").splitlines()
    ]
    return dict(rows).get(str(index))


def test_gives_the_files_of_a_local_batch_and_submits_only_what_is_missing(folder):
    jobs = ["a.onnx", f"{AWKWARD}.onnx", "absent.onnx"]
    assert finish(submit(folder, jobs, "--output-dir=there"))[0] == 1
    statuses = column(folder, "status")
    assert finish(start(folder, jobs, "--output-dir=here"))[0] == 1
    assert statuses == column(folder, "status") == {"a": "passed", AWKWARD: "passed", "absent": "failed"}
    assert (folder / f"there/{AWKWARD}.omf").read_bytes() == (folder / f"here/{AWKWARD}.omf").read_bytes()
    assert not list(folder.glob("there/.omforge-????????????"))
    assert not list(folder.parent.rglob("hit"))

    shutil.copy(folder / "a.onnx", folder / "absent.onnx")
    status, log = finish(submit(folder, jobs, "--output-dir=there"))
    assert status == 0
    assert "submitted 1 task(s)" in log


def test_a_task_killed_midway_is_submitted_again(folder):
    batch = submit(folder, [HELD, "a.onnx"])
    with (folder / "pipe").open("w"):  # Opens once the task is converting.
        subprocess.run(["scancel", "--signal=KILL", wait_until(lambda: running_task(0))], check=True)
        wait_until(lambda: "1 task(s) left no result" in batch.stderr.readline())
        (folder / "pipe").unlink()
        (folder / "pipe").write_text("a\nb\nc\nd\n")
    assert finish(batch)[0] == 0
    assert column(folder, "status") == {"held": "passed", "a": "passed"}


def test_passes_resources_on_and_cancels_on_ctrl_c(folder):
    batch = submit(folder, [HELD, HELD | {"name": "queued"}], "--cpus-per-task=2", "--time=7", "--sbatch=--comment=a b")
    request = output_of("scontrol", "show", "job", wait_until(lambda: running_task(0)))
    for expected in ("CPUs/Task=2", "TimeLimit=00:07:00", "Comment=a b"):
        assert expected in request
    batch.send_signal(signal.SIGINT)
    assert finish(batch)[0] == 128 + signal.SIGINT
    wait_until(lambda: not output_of("squeue", "--noheader"))
    assert column(folder, "status") == {"held": "not_run", "queued": "not_run"}


def test_a_time_out_is_a_result(folder):
    assert finish(submit(folder, [HELD], "--timeout=1"))[0] == 1
    assert column(folder, "status") == {"held": "timed_out"}


def test_says_why_slurm_refuses(folder):
    status, log = finish(start(folder, ["a.onnx"], "--executor=slurm", "--partition=nowhere"))
    assert status == 1
    assert "invalid partition" in log.lower()

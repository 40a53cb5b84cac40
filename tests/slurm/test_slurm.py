import json
import os
import shutil
import signal
import subprocess
import time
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


def put_before(monkeypatch, folder, program, script):
    """Has a shell script run first whenever the program is called."""
    wrapper = folder / "bin" / program
    wrapper.parent.mkdir(exist_ok=True)
    wrapper.write_text(f'#!/bin/sh\n{script}\nexec {shutil.which(program)} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=os.pathsep)


def copies(count):
    return [{"model": "a.onnx", "name": f"job{index}"} for index in range(count)]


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


def test_a_key_that_a_cleared_environment_lost_fails_the_job(folder, monkeypatch):
    subprocess.run([OMFORGE, "keygen", "--output-dir", folder / "keys"], check=True)
    monkeypatch.setenv("OMFORGE_SIGN_KEY", (folder / "keys/sign.pem").read_text())
    assert finish(submit(folder, ["a.onnx"], "--sbatch=--export=NIL"))[0] == 1
    assert column(folder, "status") == {"a": "failed"}
    assert not (folder / "a.omf").exists()


def test_the_users_queue_filters_hide_nothing(folder, monkeypatch):
    with monkeypatch.context() as filtered:
        filtered.setenv("SQUEUE_PARTITION", "other")
        filtered.setenv("SCANCEL_PARTITION", "other")
        batch = submit(folder, [HELD])
    wait_until(lambda: running_task(0))
    batch.send_signal(signal.SIGINT)
    finish(batch)
    wait_until(lambda: not output_of("squeue", "--noheader"), seconds=20)


def test_jobs_beyond_the_largest_array_go_in_several(folder):
    status, log = finish(submit(folder, copies(6)))
    assert status == 0
    assert log.count("submitted 3 task(s)") == 2


@pytest.mark.parametrize("has_arrays", [True, False])
def test_jobs_beyond_the_submit_limit_go_in_waves(folder, monkeypatch, has_arrays):
    # MaxSubmitJobs needs an accounting database. It counts every task, queued or running.
    on_array = "new=$((${word#*0-} + 1))" if has_arrays else "exit 1"
    script = f"""
        new=1
        for word; do case $word in --array=0-*) {on_array} ;; esac; done
        [ $(($(squeue --array --noheader | wc -l) + new)) -le 2 ] || {{ echo AssocMaxSubmitJobLimit >&2; exit 1; }}"""
    put_before(monkeypatch, folder, "sbatch", script)
    assert finish(submit(folder, copies(5)))[0] == 0
    assert set(column(folder, "status").values()) == {"passed"}


def test_results_that_show_late_are_awaited(folder, monkeypatch):
    put_before(monkeypatch, folder, "sbatch", 'for script; do :; done; sed -i s/files.status/files.late/ "$script"')
    batch = submit(folder, copies(2))
    wait_until(lambda: len(list(folder.glob(".omforge-*/*.late"))) == 2 and not output_of("squeue", "--noheader"))
    time.sleep(6)  # The batch sees the empty queue meanwhile.
    for late in list(folder.glob(".omforge-*/*.late")):
        late.rename(late.with_suffix(".status"))
    status, log = finish(batch)
    assert status == 0
    assert "submitted again" not in log


def test_a_task_at_its_time_limit_is_not_tried_again(folder, monkeypatch):
    # Slurm enforces its limits only by the minute, so the state that it gives is renamed.
    put_before(monkeypatch, folder, "squeue", f'{shutil.which("squeue")} "$@" | sed s/CANCELLED/TIMEOUT/; exit')
    batch = submit(folder, [HELD])
    subprocess.run(["scancel", "--signal=KILL", wait_until(lambda: running_task(0))], check=True)
    assert "submitted again" not in finish(batch)[1]
    assert "raise --time" in column(folder, "message")["held"]

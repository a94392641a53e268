"""Runs tests/loggers/logged_run.cpp against a real MLflow server."""

import contextlib
import json
import math
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import requests
from mlflow import MlflowClient
from PIL import Image

PROGRAM = sys.argv[1]
LARGEST = sys.float_info.max  # MLflow's database keeps this for an infinity


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def running_server(uri, folder):
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", "--workers=1"]
    command += [f"--port={uri.rpartition(':')[2]}", f"--backend-store-uri=sqlite:///{folder}/db"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with open(folder / "server.log", "w") as log:
        server = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        for _ in range(1200):
            assert server.poll() is None, (folder / "server.log").read_text()
            with contextlib.suppress(requests.ConnectionError):
                requests.get(f"{uri}/health", timeout=120).raise_for_status()
                break
            time.sleep(0.25)
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


class Job:
    """One config, with a folder and an experiment of its own."""

    def __init__(self, uri, folder, experiment, model, **options):
        self.client = MlflowClient(uri)
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.experiment = experiment
        options |= {"tracking_uri": uri, "experiment_name": experiment, "shutdown_timeout": 300}
        trainer = {
            "default_root_dir": str(self.folder),
            "enable_model_summary": False,
            "enable_progress_bar": False,
            "log_every_n_steps": 1,
            "logger": {"name": "mlflow", "options": options},
            "max_epochs": 3,
            "resume": "auto",
        }
        self.config = self.folder / "config.json"
        self.config.write_text(json.dumps({"model": model, "trainer": trainer}))

    def start(self, *words, status=0, warnings=0):
        command = [PROGRAM, *words, f"--config={self.config}"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr.count("warning")) == (status, warnings), done
        return done.stderr

    def only_run(self):
        experiment = self.client.get_experiment_by_name(self.experiment)
        (run,) = self.client.search_runs([experiment.experiment_id])
        return run

    def history(self, name):
        metrics = self.client.get_metric_history(self.only_run().info.run_id, name)
        return sorted((metric.step, metric.value) for metric in metrics)

    def artifact(self, path):
        return Path(self.client.download_artifacts(self.only_run().info.run_id, path, self.folder))

    def check_finished(self):
        assert self.only_run().info.status == "FINISHED"
        assert self.history("third") == [(step, step / 3) for step in range(12)]
        oddities = [math.nan, LARGEST, -LARGEST] * 4
        assert repr(self.history("odd")) == repr(list(enumerate(oddities)))


def check_contents(uri, folder):
    text = '# <b>λ</b>\r\n"two"\\'
    tags = {f"tag{i}": '"' * 9000 for i in range(150)} | {"team": "vision", "a[0]": ""}
    model = {"text": text, "note": "x" + "é" * 7000}
    job = Job(uri, folder, "a&b/ 'ü' \"c\"", model, run_name="it's <first>", tags=tags)
    job.start("fit", "test")

    job.check_finished()
    run = job.only_run()
    assert run.info.run_name == "it's <first>"
    assert run.info.start_time <= run.info.end_time <= time.time() * 1000
    assert (run.data.tags["team"], run.data.tags["tag149"]) == ("vision", '"' * 8000)
    assert run.data.params["model.text"] == text
    assert run.data.params["model.note"] == "x" + "é" * 2999
    assert run.data.params["trainer.accumulate_grad_batches"] == "1"
    assert run.data.metrics["test_loss"] == 7
    assert job.artifact("texts/sample/fit_00000008.txt").read_bytes() == text.encode()
    picture = Image.open(job.artifact("images/picture/fit_00000004.png"))
    assert (picture.size, picture.getpixel((2, 1))) == ((3, 2), (5, 11, 17))
    print("MLflow has the values, params, tags, texts and images of a fit and its test")


def check_names(uri, folder):
    names = ["acc@5", "acc#5", "acc_5", "/a", "a/", "a//b", "..a", "a/../b", ".", "λ/損失 1:2"]
    names += ["x" * 300 + "1", "x" * 300 + "2", "🙂"]
    codes = [*range(0x21, 0x7F), *range(0xA0, 0xD800)]
    names += ["".join(map(chr, codes[i : i + 60])) for i in range(0, len(codes), 60)]
    job = Job(uri, folder, "names", {"names": names})
    job.start("fit")

    job.check_finished()
    metrics = job.only_run().data.metrics
    assert (metrics["acc_5"], metrics["λ/損失 1:2"]) == (2, 9)
    for name in ("third", "odd", "epoch", "train_loss", "train_loss_step"):
        del metrics[name]
    assert sorted(metrics.values()) == list(range(len(names)))
    print(f"MLflow keeps {len(names)} awkward names apart, in batches that it takes")


def check_resumes(uri, folder):
    job = Job(uri, folder, "resumes", {})
    job.start("fit", "--model.fail_at=7", status=1)
    assert job.only_run().info.status == "FAILED"
    job.start("fit", "--model.kill_at=10", status=-signal.SIGKILL)
    job.start("fit", "--trainer.devices=2", "--trainer.accelerator=cpu")
    job.start("test")

    job.check_finished()
    data = job.only_run().data
    assert (data.params["model.fail_at"], data.tags["resumed.model.fail_at"]) == ("7", "-1")
    assert data.metrics["test_loss"] == 7
    print("a run that failed, was killed and went on with two ranks has each value once")

    job.client.delete_experiment(job.only_run().info.experiment_id)
    assert "'active' state" in job.start("test", warnings=1)
    print("a deleted experiment gives one warning, with MLflow's reason")


def main(folder):
    uri = f"http://127.0.0.1:{free_port()}"
    early = Job(uri, folder, "early", {})
    early.start("fit", "--model.kill_at=6", status=-signal.SIGKILL)
    early.start(
        "fit", "--trainer.max_epochs=2", "--trainer.logger.options.shutdown_timeout=1", warnings=1
    )

    with running_server(uri, folder):
        early.start("fit")
        early.check_finished()
        print("a run that began before its server did has every value")
        for check in (check_contents, check_names, check_resumes):
            check(uri, folder)


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch))

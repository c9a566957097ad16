"""Searches: what they leave, what they survive, and how workers share one."""

import os
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack

import optuna
import pytest

import bapmos
from bapmos.cli import main
from bapmos.errors import BapmosError, explain
from bapmos.searching import ledger
from bapmos.searching.storage import JOURNAL, database_address, open_storage
from support import postgres
from support.slices import BRIEF, write_settings, write_slices, write_split_slices

QUICK = BRIEF | {"copies": 0}
PASSWORD = "pa55-w%rd"
HELD = b"Held in mid-trial\n"
# A worker that finishes one trial, and waits in the middle of its second until its input closes.
WORKER = f"""
import itertools, sys
from bapmos.cli import main
from bapmos.searching import trials

fit_folds, count = trials.fit_folds, itertools.count(1)

def fit_and_wait(ground, settings, checkpoints, report):
    def wait(progress):
        if progress.done == 1:
            print({HELD.decode()!r}, end="", flush=True), sys.stdin.read()
        report(progress)
    return fit_folds(ground, settings, checkpoints, wait if next(count) == 2 else report)

trials.fit_folds = fit_and_wait
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_split_slices(tmp_path_factory.mktemp("Doe") / "Doe-cases")


@pytest.fixture(scope="module")
def database():
    if not postgres.programs():
        pytest.skip("PostgreSQL's server is not installed")
    with postgres.server("physics", PASSWORD) as port:
        yield f"physics@127.0.0.1:{port}/postgres"


def search(data, out, settings=QUICK, **options):
    return bapmos.search(data, out, bapmos.preset(**settings), device="cpu", **options)


def test_a_search_continues_after_each_failure_and_leaves_a_model_and_a_report(data, tmp_path):
    out, notes = tmp_path / "search", []

    def out_of_memory(step):
        if len(step.details.get("trials", ())) == 3:
            raise MemoryError

    with pytest.raises(MemoryError):
        search(data, out, trials=7, progress=out_of_memory)
    with (out / JOURNAL).open("ab") as journal:  # as a kill or a full disk leaves it
        journal.write(b'{"op_code":5,"worker_id":"')
    found = search(data, out, trials=7, notify=notes.append)
    assert [trial.number for trial in found.trials] == list(range(7))
    assert found.winner.value == min(t.value for t in found.trials if t.state == "complete")
    with open_storage(out) as storage:
        attempts = optuna.load_study(study_name="bapmos", storage=storage).trials
    failed, retried = (each for each in attempts if each.user_attrs.get("number") == 2)
    assert (failed.state.name, failed.params) == ("FAIL", retried.params)

    card, page = bapmos.read_card(out / "model"), (out / "report.html").read_text("utf-8")
    assert card.scored_on == "1 test patient"
    assert card.training["settings"]["ring"]["alpha"] == found.winner.params["alpha"]
    assert card.training["search"]["verdict"].split(".")[0] in page
    assert "TPE's densities" in page
    assert ("<td>Untuned</td>" in page) == (found.winner.number > 0)
    written = [path.read_bytes() for path in out.rglob("*") if path.is_file()]
    assert not any(b"Doe^" in each or b"MRN77" in each for each in [*written, str(notes).encode()])

    stages = []
    again = search(data, out, trials=7, progress=lambda step: stages.append(step.stage))
    assert again.card == card
    assert not any(stage.startswith(("Training", "Scoring")) for stage in stages)
    with pytest.raises(BapmosError, match="other data, settings or strategy"):
        search(data, out, QUICK | {"seed": 1})


def test_a_full_disk_is_named_at_each_stage_and_the_search_goes_on(data, tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    limits, out = resource.getrlimit(resource.RLIMIT_FSIZE), tmp_path / "search"
    settings = QUICK | {"epochs": 1}
    # A full journal cannot record that its trial failed, so the trial is left to go silent.
    monkeypatch.setattr(ledger, "SILENCE_SECONDS", 3)
    monkeypatch.setattr(ledger, "PULSE_SECONDS", 0.2)

    def fail(stage, done):
        def fill(step):
            if step.stage.startswith(stage) and step.done == done:
                # The journal has room for half a line.
                room = (out / JOURNAL).stat().st_size + 20
                resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))

        try:
            with pytest.raises(OSError, match="too large") as failure:
                search(data, out, settings, trials=2, progress=fill)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert explain(failure.value).startswith("The disk is full")
        assert "Free some space" in explain(failure.value)
        assert not [*out.glob("model"), *out.glob("report.html"), *out.rglob(".partial-*")]

    fail("Searching", 0)
    fail("Training the decoder", 1)
    fail("Writing the report", 0)
    found = search(data, out, settings, trials=2)
    assert [trial.number for trial in found.trials] == [0, 1]
    assert bapmos.read_card(out / "model") == found.card
    assert (out / "report.html").read_text("utf-8").rstrip().endswith("</html>")


def test_a_budget_in_minutes_ends_the_search_after_a_trial(data, tmp_path):
    found = search(data, tmp_path / "search", minutes=1e-6, strategy="greedy", trials_only=True)
    assert (len(found.trials), found.card) == (1, None)


def test_a_search_needs_a_patient_to_hold_out_and_a_folder_of_its_own(data, tmp_path):
    with pytest.raises(BapmosError, match="not a search's folder"):
        search(data, data)
    with pytest.raises(BapmosError, match="patients to hold out"):
        search(write_slices(tmp_path / "one", 1), tmp_path / "search")


def test_a_worker_that_was_given_up_for_dead_is_not_counted_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "SILENCE_SECONDS", 0)
    monkeypatch.setattr(ledger, "PULSE_SECONDS", 3600)
    with open_storage(tmp_path) as first, open_storage(tmp_path) as second:
        sleeper, other = (
            ledger.Ledger(optuna.create_study(storage=s, study_name="s", load_if_exists=True), s)
            for s in (first, second)
        )
        with sleeper.attempt(lambda: None) as stale:
            sleeper.claim(stale, 0)
            with other.attempt(lambda: None) as trial:
                other.records()
                assert other.records() == []
            sleeper.study.tell(stale, 1.0, skip_if_finished=True)
        assert trial.number == 1
        assert sleeper.records() == []


def test_three_workers_share_a_database_and_one_is_killed(data, database, tmp_path):
    settings, budget = write_settings(tmp_path / "quick.toml", QUICK), 8
    line = [sys.executable, "-c", WORKER, "search", data, "--config", settings]
    line += ["--trials", str(budget), "--trials-only", "--storage", f"postgresql://{database}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    environment = os.environ | {"PGPASSWORD": PASSWORD, "OMP_NUM_THREADS": "1"}
    address = database_address(f"postgresql://{database}").set(password=PASSWORD)

    def stored():
        with open_storage(tmp_path, address) as storage:
            study = optuna.load_study(study_name="bapmos", storage=storage)
            return [each for each in study.trials if "number" in each.user_attrs], study.user_attrs

    def results(attempts):
        finished = [each for each in attempts if each.state.name in ("COMPLETE", "PRUNED")]
        return sorted((each.user_attrs["number"], each.number, each.value) for each in finished)

    logs, workers = b"", []
    with ExitStack() as stack:
        for n in range(3):
            worker = subprocess.Popen([*line, "--out", tmp_path / f"{n}"], env=environment, **pipes)
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        for worker in workers:
            while not (text := worker.stdout.readline()).endswith(HELD):
                assert text, logs
                logs += text
        before, _ = stored()
        doomed, *others = workers
        doomed.kill()
        for worker in others:
            worker.stdin.close()
        logs += b"".join(worker.stdout.read() for worker in others)
        assert [worker.wait() for worker in others] == [0, 0], logs
    after, facts = stored()

    running = {each.number for each in before if each.state.name == "RUNNING"}
    assert (len(results(before)), len(running)) == (3, 3)
    assert [number for number, _, _ in results(after)] == list(range(budget))
    assert set(results(before)) < set(results(after))
    (killed,) = (each for each in after if each.state.name == "FAIL")
    assert killed.number in running
    tries = Counter(str(sorted(each.params.items())) for each in after)
    assert (len(tries), tries[str(sorted(killed.params.items()))]) == (budget, 2)
    assert not any(word in f"{logs} {after} {facts}" for word in (PASSWORD, "Doe^", "MRN77"))
    url = address.render_as_string(hide_password=False)
    with pytest.raises(BapmosError, match="other data, settings or strategy"):
        search(data, tmp_path / "other", QUICK | {"seed": 1}, storage=url)


@pytest.mark.parametrize(
    ("option", "address", "cause"),
    [
        ("--storage", "postgresql://physics:hunter2@{place}", "password authentication failed"),
        ("--storage", "postgresql://physics:a@hunter2@{place}", "not a database's address"),
        ("--storage", "mysql://physics:hunter2@{place}", "must be PostgreSQL"),
        ("--storge", "postgresql://physics:hunter2@{place}", "Unrecognized"),
    ],
)
def test_a_password_is_in_no_message(data, database, tmp_path, capsys, option, address, cause):
    given = address.format(place=database.partition("@")[2])
    assert main(["search", str(data), "--out", str(tmp_path / "out"), option, given]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message
    assert "hunter2" not in message

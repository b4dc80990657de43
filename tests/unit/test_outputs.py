"""No output costs a user a file, a live run its records, or anyone a secret."""

import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import command, python

import kernelprof as kp
from kernelprof.formats.kprof.command_line import without_secrets

pytestmark = pytest.mark.usefixtures("in_tmp_path")

STORED = Path(__file__).parents[1] / "fixtures/version-1.kprof.zip"
OUT = Path("out.kprof")
NOTES = (
    *("notes.txt", ".git/HEAD", "runs/mine.json", "runs/first/events", "spool/main/mine.txt"),
    *("launches/mine.parquet", "launches/main.backup.parquet", "processes/list.json"),
)


def streamed(overwrite=True):
    with kp.profile("host", output=OUT, overwrite=overwrite):
        kp.kernel(abs)(1)


def by_command(*arguments):
    result = command(*arguments)
    if result.returncode:
        assert result.returncode == 2
        raise kp.UsageError(result.stderr)


#: Each replaces OUT, with this many records.
WRITERS = {
    "output": (streamed, 1),
    "save": (lambda: kp.load(STORED).save(OUT, overwrite=True), 12),
    "run": (lambda: by_command("run", "-qf", "-o", OUT, "--", "true"), 0),
    "export": (lambda: by_command("export", STORED, "-f", "-o", OUT), 12),
}


def write(names):
    for name in names:
        (OUT / name).parent.mkdir(parents=True, exist_ok=True)
        (OUT / name).write_text('{"name": "mine"}')


def contents(folder=OUT):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes()
        for file in folder.rglob("*")
        if file.is_file()
    }


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("names", [("runs/first/events",), ("manifest.json", "runs/main.json")])
def test_a_folder_that_only_looks_like_ours_is_refused(writer, names):
    write(names)
    before = contents()
    with pytest.raises(kp.UsageError, match="not a profile"):
        WRITERS[writer][0]()
    assert contents() == before


@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_is_not_replaced_by_a_folder(writer):
    OUT.write_text("mine")
    with pytest.raises(kp.UsageError, match="not a folder"):
        WRITERS[writer][0]()
    assert OUT.read_text() == "mine"


@pytest.mark.parametrize("writer", WRITERS)
def test_replacing_a_profile_removes_its_files_and_no_other(writer):
    zipfile.ZipFile(STORED).extractall(OUT)
    old = set(contents()) - {"manifest.json"}
    write(NOTES)
    replace, records = WRITERS[writer]
    replace()
    assert set(NOTES) <= set(contents()) and not old & set(contents())
    assert len(kp.load(OUT).records) == records


def test_a_zipped_profile_keeps_the_users_files_and_another_zip_is_refused():
    p = kp.load(STORED, rank=0)
    Path("p.zip").write_bytes(STORED.read_bytes())
    for name in ("p.zip", "photos.zip"):
        with zipfile.ZipFile(name, "a") as archive:
            archive.writestr("notes.txt", "mine")
    p.save("p.zip", overwrite=True)
    with pytest.raises(kp.UsageError, match="not a zipped profile"):
        p.save("photos.zip", overwrite=True)
    assert {zipfile.ZipFile(name).read("notes.txt") for name in ("p.zip", "photos.zip")} == {
        b"mine"
    }
    assert len(kp.load("p.zip").records) == 6


def test_a_folder_of_traces_may_have_one_called_runs(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "job.kprof.zip").write_bytes(STORED.read_bytes())
    assert len(kp.load(tmp_path).records) == 12


@pytest.fixture
def live(script):
    """Starts a run into OUT, which lasts until its standard input is closed."""
    source = "import sys, kernelprof as kp; kp.kernel(abs)(1); print(flush=True); sys.stdin.read()"
    started = []

    def start(**variables):
        arguments = [sys.executable, "-m", "kernelprof", "run", "-qf", "-o", OUT, script(source)]
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        started.append(subprocess.Popen(arguments, env=os.environ | variables, **pipes))
        assert started[-1].stdout.readline()
        return started[-1]

    yield start
    for run in started:
        with run:
            run.kill()


@pytest.mark.parametrize("writer", WRITERS)
def test_a_live_run_is_not_replaced_until_it_ends(live, writer):
    first, (replace, records) = live(), WRITERS[writer]
    with pytest.raises(kp.UsageError, match="has not ended"):
        replace()
    first.communicate()
    assert (kp.load(OUT)["abs"].count, kp.load(OUT).complete) == (1, True)
    replace()
    assert len(kp.load(OUT).records) == records


def test_a_killed_run_is_not_live(live):
    with live() as first:
        first.kill()
    streamed()
    assert kp.load(OUT).complete


def test_only_the_ranks_of_the_same_job_join_a_live_one(live):
    job = {"RANK": "0", "WORLD_SIZE": "2", "MASTER_PORT": "29500"}
    first = live(**job)
    for other in ({}, {"RANK": "1", "MASTER_PORT": "29501"}, {"RANK": "1", "WORLD_SIZE": "4"}):
        result = command("run", "-qf", "-o", OUT, "--", "true", env=job | other)
        assert (result.returncode, "has not ended" in result.stderr) == (2, True)
    for run in (live(**job | {"RANK": "1"}), first):
        run.communicate()
    assert sorted(record.rank for record in kp.load(OUT).records) == [0, 1]


SECRETS = [
    *("--hf-token=hunter2", "--password hunter2", "--db postgres://me:hunter2@host/db"),
    *("https://hunter2@host", "-phunter2", "-p hunter2", "hunter2", "API_KEY=hunter2"),
    *("--password --hunter2", "--secret hunter2=x", "--use-auth --pin 4242", "-p 4242"),
    *("--wandb=hunter2", "-H Authorization:hunter2", "--config {'key':'hunter2'}", "-c hunter2"),
]


@pytest.mark.parametrize("words", SECRETS)
def test_a_secret_is_hidden_however_it_is_given(words):
    kept = " ".join(without_secrets(["python", "train.py", *words.split()]))
    assert "hunter2" not in kept and "4242" not in kept


def test_what_can_be_no_secret_is_kept():
    Path("data.csv").touch()
    words = "python3 -u -m jobs.train data.csv --lr=3e-4 --epochs 10 --fp16 steps=5 --model"
    assert without_secrets([*words.split(), "big"]) == [*words.split(), "***"]


@pytest.mark.parametrize("through", ["run", "output"])
def test_no_profile_export_or_report_holds_a_secret(script, through):
    words = " ".join(SECRETS).split()
    output = "output='out.kprof'" * (through == "output")
    path = script(f"import kernelprof as kp\nwith kp.profile({output}): kp.kernel(abs)(1)")
    (python if output else command)(*() if output else ("run", "-o", OUT), path, *words)
    for name in ("a.sqlite", "a.json", "a.csv", "a.kprof"):
        by_command("export", OUT, "-o", name)
    by_command("report", OUT)
    assert str(path) in (OUT / "manifest.json").read_text()
    assert [name for name, data in contents(Path()).items() if b"hunter2" in data] == []


@pytest.mark.parametrize("ending", ["pass", "raise KeyError", "signal.raise_signal(signal.SIGINT)"])
@pytest.mark.parametrize("where", ["main", "worker", "run"])
def test_no_temporary_file_is_left(script, tmp_path, ending, where):
    source = f"""
        import multiprocessing, signal, kernelprof as kp
        def work():
            global p, q
            with kp.profile("host", schedule=kp.schedule(every_steps=1)) as p:
                kp.kernel(abs)(1)
                p.step()
            print(p["abs"].count, flush=True)
            with kp.profile("host", output="out.kprof") as q:
                {ending}
        if {where == "worker"}:
            (worker := multiprocessing.get_context("fork").Process(target=work)).start()
            worker.join()
        else:
            work()
    """
    (scratch := tmp_path / "scratch").mkdir()
    arguments = ["-m", "kernelprof", "run", "-q"] * (where == "run")
    result = python(*arguments, script(source), env={"TMPDIR": str(scratch)})
    assert result.stdout == "1\n"
    assert result.returncode in (0, 1, -signal.SIGINT)
    assert [*scratch.iterdir(), *tmp_path.rglob(".*")] == []

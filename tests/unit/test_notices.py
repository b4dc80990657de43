"""Notices get their codes where they are made, and keep them in every file that we write."""

import contextlib
import json
import re
import sqlite3
from pathlib import Path
from typing import get_args

import pytest
from support import command, samples, write_script
from support.recordings import profile_of, read

import kernelprof as kp
from kernelprof.export import files as export
from kernelprof.model.notice import Code, Notice, untimed
from kernelprof.model.recording import Recording

ROOT = Path(__file__).parents[2]


def codes(path):
    return [notice.code for notice in read(path).notices]


def test_the_manual_lists_every_code_and_the_core_has_no_other():
    section = (ROOT / "docs/format.md").read_text().partition("## Notices")[2].partition("## ")[0]
    assert re.findall(r"(?m)^\| `(\w+)`", section) == list(get_args(Code))
    in_core = re.findall(r'= "(\w+)"', (ROOT / "csrc/notice_codes.h").read_text())
    assert in_core and set(in_core) <= set(get_args(Code))


@pytest.mark.parametrize("name", ["p.kprof", "p.kprof.zip", "p.sqlite"])
def test_a_code_is_stored_whatever_the_words_and_a_later_one_is_kept(tmp_path, name):
    notices = (Notice("suspect", "The GPU was throttled"), Notice("from_2030", "é"), untimed(3))
    export.write(Recording("host", notices=notices), tmp_path / name, name.split(".")[1], "")
    assert kp.load(tmp_path / name).notices == list(notices)
    assert kp.load(tmp_path / name).warnings == [notice.message for notice in notices]


@pytest.mark.parametrize("words", [["stats"], ["analyze"], ["query", "SELECT 1"]])
def test_json_has_the_codes(tmp_path, words):
    profile_of(Recording("host", notices=(Notice("dropped", "Lost."),))).save(tmp_path / "p.kprof")
    result = command(words[0], tmp_path / "p.kprof", *words[1:], "--format", "json")
    document = json.loads(result.stdout)
    assert document["notices"] == [{"code": "dropped", "message": "Lost.", "count": None}]
    assert document["warnings"] == ["Lost."]


def test_an_older_sqlite_export_gets_codes(tmp_path):
    export.write(read(samples.FIXTURE, rank=1), path := tmp_path / "p.sqlite", "sqlite", "")
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        assert database.execute("DELETE FROM KERNELPROF_NOTES WHERE name = 'notices'").rowcount
    assert codes(path) == ["failed", "cut_off", "replayed"]


def test_the_core_keeps_the_code_in_a_spool_and_in_tables(tmp_path):
    with kp.profile("host", output=(path := tmp_path / "p.kprof"), memory=True) as p:
        kp.kernel(abs, flops=lambda x: 1 / 0)(-1)
        assert len(p.records) == 1 and not list(path.glob("processes/*"))
        assert codes(path) == ["failed", "cut_off", "unsupported", "missing_details"]
    (facts,) = path.glob("processes/*")
    stated = json.loads(facts.read_text())
    assert [it["code"] for it in stated["notices"]] == ["unsupported", "missing_details"]
    assert stated["warnings"] == p.warnings


def test_a_run_stores_its_own(tmp_path):
    script = write_script(tmp_path / "s.py", "raise SystemExit(3)")
    command("run", "-o", tmp_path / "p", script, env={"CUDA_VISIBLE_DEVICES": ""})
    stated = json.loads((tmp_path / "p.kprof/runs/main.json").read_text())
    assert {notice["code"] for notice in stated["notices"]} == {"fallback"}
    assert set(codes(tmp_path / "p.kprof")) == {"failed", "fallback"}


def test_a_benchmark_has_text_and_stores_codes(tmp_path):
    result = kp.bench(lambda: sum(range(10**5)), max_seconds=1e-4)
    result.save(tmp_path / "b.kprof")
    assert codes(tmp_path / "b.kprof") == ["imprecise"]
    assert result.to_dict()["warnings"] == result.warnings == kp.load(tmp_path / "b.kprof").warnings


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"notices": [{"code": 3, "message": ""}]}, r"Expected `str`.*notices\[0\]\.code"),
        ({"dropped_records": 2**64}, "Expected `int`.*dropped_records"),
        ({"toolkit": "sundial"}, "'sundial'.*toolkit"),
    ],
)
def test_a_refusal_names_the_file_and_the_key(tmp_path, change, cause):
    profile_of(Recording("host")).save(tmp_path / "p.kprof")
    (file,) = tmp_path.glob("p.kprof/processes/*")
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(kp.FormatError, match=f"in {file.name}: .*{cause}"):
        kp.load(tmp_path / "p.kprof")

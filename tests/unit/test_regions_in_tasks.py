"""Regions and decorated calls in asyncio tasks and generators."""

import asyncio
import contextvars
import pickle
import random
import time
from collections import Counter

import pytest
from support import MS, command, stats, warned

import kernelprof as kp


def counts(profile):
    return {path: region.host.count for path, region in profile.regions.items()}


def rows(name, number):
    for row in range(number):
        with kp.region(name):
            yield row


def test_concurrent_requests_do_not_nest():
    async def request():
        with kp.region("request"):
            await asyncio.sleep(0)
            with kp.region("query"):
                await asyncio.sleep(0)

    async def serve():
        await asyncio.gather(*(request() for _ in range(6000)))

    with kp.profile("host") as p:
        asyncio.run(serve())
    assert counts(p) == {"request": 6000, "request/query": 6000}


def test_children_and_threads_of_a_task_are_inside_its_region():
    work = kp.kernel(abs)

    @kp.region
    async def child():
        await asyncio.sleep(0)
        work(1)

    async def parent(name):
        with kp.region(name):
            await asyncio.gather(child(), child(), asyncio.to_thread(work, 1))

    async def main():
        await asyncio.gather(parent("a"), parent("b"))

    with kp.profile("host") as p:
        asyncio.run(main())
    assert Counter(r.region for r in p.records) == {"a/child": 2, "b/child": 2, "a": 1, "b": 1}


def test_a_task_that_outlives_its_parents_region_leaves_it():
    work = kp.kernel(abs)

    async def child():
        with kp.region("child"):
            work(1)
            await asyncio.sleep(0)
            work(1)

    async def main():
        with kp.region("parent"):
            task = asyncio.create_task(child())
            await asyncio.sleep(0)
        await task

    with kp.profile("host") as p:
        asyncio.run(main())
    assert [r.region for r in p.records] == ["parent/child", "child"]
    assert counts(p) == dict.fromkeys(
        ("parent", "parent/child", "parent/child/abs", "child/abs"), 1
    )


def test_one_region_object_in_overlapping_tasks_times_each_entry():
    shared, measured = kp.region("io"), []

    async def use(delay):
        await asyncio.sleep(delay)
        began = time.perf_counter_ns()
        with shared:
            await asyncio.sleep(0.1)
        measured.append(time.perf_counter_ns() - began)

    async def main():
        await asyncio.gather(use(0), use(0.05))

    with kp.profile("host") as p:
        asyncio.run(main())
    io = p.regions["io"]
    assert (list(counts(p)), io.host.count) == (["io"], 2)
    assert 99 * MS < io.host.min_ns <= min(measured) and io.host.max_ns <= max(measured)


def test_a_cancelled_task_closes_its_region():
    async def main():
        task = asyncio.create_task(kp.region("waits")(asyncio.Event().wait)())
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        kp.kernel(abs)(1)

    with kp.profile("host") as p:
        asyncio.run(main())
    assert (counts(p), p.records[0].region) == ({"waits": 1, "abs": 1}, None)


def test_zipped_generators_do_not_pile_up():
    with kp.profile("host") as p:
        list(zip(rows("a", 2500), rows("b", 2500), strict=True))
    assert counts(p) == {"a": 1, "a/b": 2500, "b/a": 2499}


@pytest.mark.parametrize("seed", range(5))
def test_a_path_is_the_regions_that_are_open_in_the_order_of_entry(seed, tmp_path):
    chance, work, open_, expected = random.Random(seed), kp.kernel(abs), [], []
    with kp.profile("host", output=tmp_path / "p.kprof") as p:
        for step in range(600):
            if len(open_) > chance.randrange(12):
                open_.pop(chance.randrange(len(open_)))[1].close()
            else:
                open_.append((name := f"r{step}", generator := rows(name, 1)))
                next(generator)
            work(1)
            expected.append("/".join(name for name, _ in open_) or None)
            if step % 200 == 0:
                assert len(p.records) == step + 1  # a query cuts the spool while they are open
        open_.clear()
    assert [r.region for r in p.records] == expected
    assert [r.region for r in kp.load(tmp_path / "p.kprof").records] == expected


def test_regions_that_are_never_left_leave_a_profile_that_opens(tmp_path):
    with kp.profile("host", output=tmp_path / "p.kprof"):
        for _ in range(30_000):
            kp.region("leak").__enter__()
        kp.kernel(abs)(1)
    p = kp.load(tmp_path / "p.kprof")
    assert p["abs"].count == 1 and p.records[0].region.startswith("leak/leak/")
    assert warned(p, "nest")
    assert command("report", tmp_path / "p.kprof", "-o", tmp_path / "r.html").returncode == 0


def test_a_context_can_still_be_copied_and_pickled():
    with kp.profile("host"), kp.region("a"):
        values = list(contextvars.copy_context().values())
    assert len(pickle.loads(pickle.dumps(values))) == len(values)


def test_an_export_keeps_the_paths_of_tasks(tmp_path):
    async def request(name):
        with kp.region(name):
            await asyncio.sleep(0.01)

    async def main():
        await asyncio.gather(request("a"), request("b"))

    with kp.profile("host") as p:
        asyncio.run(main())
    p.save(tmp_path / "p.kprof")
    command("export", tmp_path / "p.kprof", "-o", tmp_path / "p.sqlite")
    assert sorted(stats(tmp_path / "p.sqlite")["regions"]) == ["a", "b"]

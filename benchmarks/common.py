"""Tables, timing and memory measurement for the benchmarks."""

import contextlib
import multiprocessing
import statistics
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import polars as pl
import psutil

_NO_WARM_UP = 25  # seconds
TEXTBOOK = {"prune": None, "category_guard": False}


def friedman(rows, columns=20, seed=0):
    """Uniform columns, and Friedman's first test function of five of them plus unit noise."""
    rng = np.random.default_rng(seed)
    x = [rng.random(rows) for _ in range(columns)]
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    features = {f"x{index}": values for index, values in enumerate(x)}
    return pl.DataFrame(features | {"y": y + rng.normal(size=rows)})


def race(contenders, rounds, slow=3.0, rest=0.1):
    """Median seconds and last result of each. They take turns, so that noise falls on all alike.

    The first round is a warm-up. One that then takes over `slow` seconds runs no more, and one
    too slow for a warm-up to matter runs once.
    """
    times, results = {name: [] for name in contenders}, {}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            if not times[name] or times[name][-1] < (slow if times[name][1:] else _NO_WARM_UP):
                time.sleep(rest)  # OpenMP threads go on spinning after a peer has returned
                start = time.perf_counter()
                results[name] = run()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(found[1:] or found) for name, found in times.items()}, results


@contextlib.contextmanager
def watch_memory():
    """Yields a dict that ends with the process's resident bytes at the `start` and the `peak`."""
    process, done = psutil.Process(), threading.Event()
    found = dict.fromkeys(("start", "peak"), process.memory_info().rss)

    def sample():
        while not done.wait(0.002):
            found["peak"] = max(found["peak"], process.memory_info().rss)

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield found
    finally:
        done.set()
        thread.join()


def show(title, rows):
    """Print dicts as a Markdown table."""
    print(f"\n## {title}\n")
    print("| " + " | ".join(rows[0]) + " |\n|" + "---|" * len(rows[0]))
    for row in rows:
        print("| " + " | ".join(map(str, row.values())) + " |", flush=True)


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()

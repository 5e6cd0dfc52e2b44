"""What the benchmarks share: input images, timers, and the Markdown tables that they print."""

import os
import subprocess
import sys
import tempfile
import time
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pandas as pd

from radseek.phantoms import write_phantoms

BENCHMARK_DIRECTORY = Path(__file__).parent
PHANTOM_CLASS_COUNT = 30
MIN_IMAGE_COUNT = 60
# A process inherits its parent's peak memory, so each command is run by this small parent.
TIMER_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Usage(NamedTuple):
    """The time that a task took, and for a command the peak memory of its largest process."""

    seconds: float
    peak_gigabytes: float = 0

    def __str__(self):
        if round(self.seconds, 3) < 0.1:
            return f"{self.seconds * 1000:.2g} ms"
        duration = f"{self.seconds:.2g} s" if self.seconds < 10 else f"{self.seconds:.0f} s"
        has_memory = self.seconds >= 10 and self.peak_gigabytes
        return f"{duration}, {self.peak_gigabytes:.1f} GB" if has_memory else duration


class Harness:
    """Makes inputs below `work_directory`, and times tasks with a cache of its own.

    `scale` multiplies every number of images. With `use_cpu_time`, times are summed over threads
    and processes, and so depend less on the machine's other work.
    """

    def __init__(self, work_directory, scale, use_cpu_time):
        self.work_directory, self.scale, self.use_cpu_time = work_directory, scale, use_cpu_time
        self.pool_directory = work_directory / "pool"
        self._table_header = None
        self.reset_cache()

    # Inputs

    def scale_count(self, count, minimum=MIN_IMAGE_COUNT):
        return max(minimum, round(count * self.scale))

    def draw_phantoms(self, count):
        """Fill the pool with at least `count` phantoms, of a seed that nothing was tuned on."""
        write_phantoms(self.pool_directory, per_class=-(-count // PHANTOM_CLASS_COUNT), seed=1)

    @cached_property
    def table(self):
        """The pool's label table, shuffled."""
        table = pd.read_csv(self.pool_directory / "labels.csv").drop(columns="split")
        return table.sample(frac=1, random_state=0, ignore_index=True)

    def list_phantoms(self, start, stop=None):
        return [self.pool_directory / name for name in self.table["image"][start:stop]]

    def create_directory(self):
        return Path(tempfile.mkdtemp(dir=self.work_directory))

    def create_collection(self, rows):
        """Return a new labelled directory of the pool's images at `rows`, which may repeat.

        Its table also has two images for each `patient`, a `site`, and a second label, `region`.
        """
        directory, table = self.create_directory(), self.table.iloc[list(rows)]
        names = [f"{index}.png" for index in range(len(table))]
        for name, original in zip(names, table["image"], strict=True):
            (directory / name).hardlink_to(self.pool_directory / original)
        table.assign(
            image=names,
            patient=[f"P{row // 2}" for row in table.index],
            site=np.where(table.index // 2 % 2, "north", "south"),
            region="region " + table["irma_code"].str[9],
        ).to_csv(directory / "labels.csv", index=False)
        return directory

    # Timers

    def reset_cache(self):
        os.environ["RADSEEK_CACHE"] = str(self.create_directory())

    def run_python(self, *arguments):
        """Run Python in a new process, and return its `Usage`."""
        command = [sys.executable, "-c", TIMER_SCRIPT, sys.executable, *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        if process.returncode:
            raise RuntimeError(f"python {' '.join(command[4:])} failed:\n{process.stderr}")
        seconds, cpu_seconds, peak = map(float, process.stdout.split())
        peak_gigabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e9
        return Usage(cpu_seconds if self.use_cpu_time else seconds, peak_gigabytes)

    def run_radseek(self, *arguments):
        return self.run_python("-m", "radseek", *arguments)

    def compile_kernels(self):
        """Let Numba compile, which it does once per installation and not on each cold run."""
        inputs = ["--data", self.create_collection(range(40)), "--like", *self.list_phantoms(-1)]
        for method in ("wu", "fusion"):
            self.run_radseek("search", "--method", method, *inputs)

    def measure_call(self, function, *arguments, **keywords):
        """Return the `Usage` of one call in this process."""
        read_clock = time.process_time if self.use_cpu_time else time.perf_counter
        start_time = read_clock()
        function(*arguments, **keywords)
        return Usage(read_clock() - start_time)

    def measure_calls(self, function, inputs):
        """Return the `Usage` of `function` on each input but the first, which warms it up."""
        function(inputs[0])
        return [self.measure_call(function, argument) for argument in inputs[1:]]

    def measure_median(self, function, inputs):
        return compute_median(self.measure_calls(function, inputs))

    # Output

    def print_row(self, title, columns, cells):
        """Print a row of a Markdown table, after its `title` and `columns` if those are new."""
        if (title, columns) != self._table_header:
            self._table_header = title, columns
            print(f"\n## {title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def compute_median(usages):
    return Usage(*map(median, zip(*usages, strict=True)))

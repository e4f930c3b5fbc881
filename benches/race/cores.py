#!/usr/bin/env python3
"""Simulate how busy large models would keep many cores, from the measured time of each block of each kernel.

The share is the time on one thread, over the simulated time on all times their number. So work that each thread repeats
counts as idle.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from models import MODELS, Labels
from race import draw
from safetensors.numpy import save_file

LARGER: dict[str, dict[str, tuple[int, ...] | Labels]] = {
    "transformer": {"x": Labels((64, 512), 256), "y": Labels((64, 512), 256)},
    "cnn": {"x": (1024, 32, 32, 3), "y": Labels((1024,), 10)},
    "attention": {name: (2, 2048, 8, 64) for name in ("q", "k", "v", "weight")},
}


def profile(name: str, folder: Path, cpu: str) -> str:
    command = ["target/release/examples/workloads", name, folder / "in.safetensors", folder / "out.safetensors", "--profile"]
    return subprocess.run(command, env={**os.environ, "EINFACH_CPU": cpu}, capture_output=True, text=True, check=True).stdout


def microseconds(table: str) -> float:
    return next(float(line.split()[0]) for line in table.splitlines() if line.endswith("in all"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(LARGER))
    parser.add_argument("--cores", type=int, nargs="+", default=[8, 32, 128])
    parser.add_argument("--rounds", type=int, default=3, help="the quickest counts")
    parser.add_argument("--show", action="store_true", help="print each profile")
    args = parser.parse_args()
    for name in args.names:
        with tempfile.TemporaryDirectory() as scratch:
            rng, kinds = np.random.default_rng(0), {**MODELS[name].inputs, **LARGER[name]}
            save_file({key: draw(rng, kind, 0.1) for key, kind in kinds.items()}, Path(scratch) / "in.safetensors")
            tables: dict[int, str] = {}
            for cores in [1, *args.cores] * args.rounds:
                table = profile(name, Path(scratch), f"threads={cores},simulate")
                tables[cores] = min(table, tables.get(cores, table), key=microseconds)
        if args.show:
            print(*tables.values(), sep="\n")
        alone = microseconds(tables[1])
        shares = (f"{cores} cores {alone / cores / microseconds(tables[cores]):4.0%}" for cores in args.cores)
        print(f"{name:12} {alone / 1e3:7.1f} ms on one", *shares, sep="   ", flush=True)


if __name__ == "__main__":
    main()

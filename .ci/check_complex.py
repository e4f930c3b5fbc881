#!/usr/bin/env python3
"""Checks random specs on complex operands, and their gradients, against `numpy.einsum`.

Usage: check_complex.py [DEVICE [COUNT]]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

DEVICE = sys.argv[1] if len(sys.argv) > 1 else "cpu"
COUNT = int(sys.argv[2]) if len(sys.argv) > 2 else 150
LABELS = list("ijklm")


def draw(rng: np.random.Generator, shape: tuple[int, ...], dtype: str) -> np.ndarray:
    cells = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    return np.asarray(cells if dtype[0] == "c" else cells.real).astype(dtype)


def check(seed: int, folder: Path) -> None:
    rng = np.random.default_rng(seed)
    sizes = dict(zip(LABELS, rng.choice([1, 2, 3, 7, 18], len(LABELS))))
    sides = ["".join(rng.choice(LABELS, rng.integers(1, 4))) for _ in range(rng.integers(1, 5))]
    result = "".join(label for label in rng.permutation(sorted(set("".join(sides)))) if rng.random() < 0.5)
    own, real, tolerance = [("c8", "f4", 1e-4), ("c16", "f8", 1e-12)][seed % 2]
    dtypes = rng.permutation([own, *rng.choice([own, own, real], len(sides) - 1)])
    operands = [draw(rng, tuple(sizes[label] for label in side), dtype) for side, dtype in zip(sides, dtypes)]
    cotangent = draw(rng, tuple(sizes[label] for label in result), own)
    files = [folder / f"{number}.npy" for number in range(len(sides) + 1)]
    for file, array in zip(files, [*operands, cotangent]):
        np.save(file, array)
    spec = f"{';'.join(sides)}=>{result}"
    command = ["target/debug/einfach", "eval", spec, *files[:-1], "--grad", files[-1], "-o", folder / "y.npy"]
    subprocess.run([*command, "--device", DEVICE], check=True)

    def contracted(arrays: list[np.ndarray]) -> np.ndarray:
        return np.einsum(f"{','.join(sides)}->{result}", *(x.astype("c16") for x in arrays), optimize=True)

    got, wanted = np.load(folder / "y.npy"), contracted(operands)
    scale = np.abs(contracted([np.abs(x) for x in operands]))
    if got.dtype != own or got.shape != wanted.shape or (np.abs(got - wanted) > tolerance * scale).any():
        sys.exit(f"{spec} differs, with the seed {seed}")
    # The result is linear in each operand, so the slope along a direction is the result for that direction.
    for number, operand in enumerate(operands):
        direction = draw(rng, operand.shape, operand.dtype.str[1:])
        change = contracted([*operands[:number], direction, *operands[number + 1 :]])
        slope = np.vdot(np.load(folder / f"y.grad{number}.npy"), direction).real
        if abs(slope - np.vdot(cotangent, change).real) > tolerance * (1 + np.sum(scale + np.abs(change))):
            sys.exit(f"the gradient of operand {number} of {spec} differs, with the seed {seed}")


with tempfile.TemporaryDirectory() as scratch:
    for case in range(COUNT):
        check(case, Path(scratch))
print(f"{COUNT} complex specs agree with NumPy")

#!/usr/bin/env python3
"""Checks that files from NumPy and from Python's safetensors load in einfach, and that einfach's load there.

Usage: check_files.py [PATH OF THE convert EXAMPLE]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import safetensors
from safetensors.numpy import load_file, save, save_file

Arrays = dict[str, np.ndarray]

CONVERT = sys.argv[1] if len(sys.argv) > 1 else "target/debug/examples/convert"
CODES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
SHAPES = [(), (0,), (5,), (2, 0, 3), (3, 1, 4, 2)]


def draw(code: str, shape: tuple[int, ...]) -> np.ndarray:
    """Random bits, so that NaN, infinities and the ends of each range come up."""
    rng = np.random.default_rng([len(shape), CODES.index(code)])
    cells = rng.integers(0, 2 if code == "?" else 256, int(np.prod(shape)) * np.dtype(code).itemsize, dtype="u1")
    return cells.view(code).reshape(shape)


def convert(source: Path, suffix: str) -> Path:
    target = source.with_name("converted" + suffix)
    subprocess.run([CONVERT, source, target], check=True)
    return target


def require_same(what: str, got: Arrays, wanted: Arrays) -> None:
    def describe(arrays: Arrays) -> dict[str, tuple[str, tuple[int, ...], bytes]]:
        return {name: (array.dtype.str, array.shape, array.tobytes()) for name, array in arrays.items()}

    if describe(got) != describe(wanted):
        names = [name for name in {*got, *wanted} if describe(got).get(name) != describe(wanted).get(name)]
        sys.exit(f"{what}: these differ: {sorted(names)}")


def layouts(array: np.ndarray) -> list[np.ndarray]:
    swapped = array.byteswap().view(array.dtype.newbyteorder())
    return [array, swapped, array.copy(order="F"), swapped.copy(order="F")]


def check_npy(folder: Path) -> None:
    source = folder / "source.npy"
    for code in CODES:
        for shape in SHAPES:
            array = draw(code, shape)
            for stored, version in zip(layouts(array), [(1, 0), (2, 0), (3, 0), None]):
                with source.open("wb") as file:
                    np.lib.format.write_array(file, stored, version)
                require_same(f"npy {stored.dtype.str}{shape}", {"": np.load(convert(source, ".npy"))}, {"": array})


def as_pairs(arrays: Arrays) -> Arrays:
    """As safetensors holds them, which has no complex type of 128 bits."""
    return {name: np.stack([x.real, x.imag], -1) if x.dtype == "c16" else x for name, x in arrays.items()}


def check_archives(folder: Path) -> None:
    arrays = {f'layer.{code}/{shape} "é"': draw(code, shape) for code in CODES for shape in SHAPES}
    source = folder / "source.npz"
    for layout, write in enumerate([np.savez, np.savez_compressed] * 2):
        write(source, **{name: layouts(array)[layout] for name, array in arrays.items()})
        require_same("npz to npz", dict(np.load(convert(source, ".npz"))), arrays)
        require_same("npz to safetensors", load_file(convert(source, ".safetensors")), as_pairs(arrays))
    require_same("pairs to npz", dict(np.load(convert(convert(source, ".safetensors"), ".npz"))), arrays)
    arrays = as_pairs(arrays)
    source = folder / "source.safetensors"
    for metadata in [None, {"format": "pt", "note": "ü"}]:
        save_file(arrays, source, metadata)
        require_same("safetensors to npz", dict(np.load(convert(source, ".npz"))), arrays)


def check_bf16(folder: Path) -> None:
    """NumPy has no such type, so this renames the type of a file of u16."""
    bits = draw("u2", (3, 4))
    saved = save({"x": bits})
    header = json.loads(saved[8 : -bits.nbytes])
    header["x"]["dtype"] = "BF16"
    text = json.dumps(header).encode()
    source = folder / "source.safetensors"
    source.write_bytes(len(text).to_bytes(8, "little") + text + bits.tobytes())
    [(name, found)] = safetensors.deserialize(convert(source, ".safetensors").read_bytes())
    if (name, found["dtype"], found["shape"], bytes(found["data"])) != ("x", "BF16", [3, 4], bits.tobytes()):
        sys.exit(f"bf16 came back as {found}")


def check_other_types(folder: Path) -> None:
    """An array of a type that einfach lacks is named, and leaves its neighbour readable."""
    fields = [(f"it's \"{number}\", (}}", "<f4", (2,)) for number in range(500)]
    others = [np.zeros(2, dtype) for dtype in ["c32", "U3", "S3", "O", "M8[s]", "m8[ns]", "V2", fields]]
    source, target, wanted = folder / "source.npz", folder / "target.safetensors", {"w": draw("f4", (5,))}
    for other in others:
        np.savez(source, other=other, **wanted)
        refusal = subprocess.run([CONVERT, source, target], capture_output=True, text=True)
        if refusal.returncode != 1 or "`other`" not in refusal.stderr or target.exists():
            sys.exit(f"{other.dtype} is not refused by name: {refusal.stderr}")
        subprocess.run([CONVERT, source, target, "w"], check=True)
        require_same(f"beside {other.dtype}", load_file(target), wanted)
        target.unlink()


def check_extensions(folder: Path) -> None:
    np.save(folder / "source.npy", draw("f4", (5,)))
    for name in ["out.csv", "out.pt", "out.npy.gz", "out"]:
        refusal = subprocess.run([CONVERT, folder / "source.npy", folder / name], capture_output=True, text=True)
        if refusal.returncode != 1 or ".safetensors" not in refusal.stderr or (folder / name).exists():
            sys.exit(f"{name} is not refused: {refusal.stderr}")


def check_memory(folder: Path) -> None:
    """Passes 128 MiB through every format. It runs first, since a child's peak starts from its parent's."""
    paths = [folder / name for name in ["large.npy", "large.npz", "large.safetensors", "again.npy"]]
    size = np.lib.format.open_memmap(paths[0], "w+", "<f8", (64, 1 << 18), fortran_order=True).nbytes
    for source, target in zip(paths, paths[1:]):
        _, status, usage = os.wait4(os.posix_spawn(CONVERT, [CONVERT, source, target], os.environ), 0)
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        if status != 0 or peak > 1.2 * size:
            sys.exit(f"converting {source.name} of {size} bytes took {peak}, with status {status}")


def main() -> None:
    for check in [check_memory, check_npy, check_archives, check_bf16, check_other_types, check_extensions]:
        with tempfile.TemporaryDirectory() as folder:
            check(Path(folder))
        print(f"{check.__name__}: passed")


if __name__ == "__main__":
    main()

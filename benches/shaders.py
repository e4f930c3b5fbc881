#!/usr/bin/env python3
"""Print what AMD's compiler makes of the race's kernels: registers, spills, and the inner loop of a product.

It needs Mesa's driver RADV, with a GPU or with Mesa's shim for none, and `spirv-cross` for `--metal`.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "race"))

import numpy as np
import race
from models import MODELS, Model
from operations import OPERATIONS, Operation
from safetensors.numpy import save_file


def command(name: str, work: Operation | Model, target: Path, folder: Path) -> list[str]:
    """Writes the inputs of a workload, and gives the command that runs it."""
    rng = np.random.default_rng(0)
    if isinstance(work, Model):
        save_file({key: race.draw(rng, kind, 0.2) for key, kind in work.inputs.items()}, folder / "in")
        return [f"{target}/examples/workloads", name, f"{folder}/in", f"{folder}/out", "--device", "vulkan"]
    files = [f"{folder}/{number}.npy" for number in range(len(work.shapes))]
    for file, shape in zip(files, work.shapes):
        np.save(file, race.draw(rng, shape, 1.0))
    words = [f"{target}/einfach", "eval", "--op", work.op, "--device", "vulkan", work.spec, *files, "-o", f"{folder}/out.npy"]
    if work.grad:
        np.save(folder / "seed.npy", np.zeros(race.jax.eval_shape(work.peers["jax"], *map(np.load, files)).shape, np.float32))
        words += ["--grad", f"{folder}/seed.npy"]
    return words


def compiled(words: list[str], debug: str, folder: Path) -> str:
    """On one core, so that the reports of the shaders do not mix."""
    environment = os.environ | {"RADV_DEBUG": debug, "MESA_SPIRV_DUMP_PATH": str(folder), "EINFACH_CACHE_DIR": ""}
    environment["MESA_SHADER_CACHE_DISABLE"] = "true"
    return subprocess.run(["taskset", "-c", "0", *words], env=environment, capture_output=True, text=True, check=True).stderr


def inner_loops(listing: str) -> list[tuple[float, int]]:
    """For each loop with a product's barriers, its share of multiply-adds and its branches."""
    found = []
    for shader in listing.split("disasm:")[1:]:
        lines = [line.split(";")[0].strip() for line in shader.split("***")[0].splitlines()]
        for end, line in enumerate(lines):
            if (branch := re.fullmatch(r"s_c?branch\w* (BB\d+)", line)) and f"{branch[1]}:" in lines[:end]:
                body = [own for own in lines[lines.index(f"{branch[1]}:") : end + 1] if re.match(r"[a-z]+_", own)]
                if "s_barrier" in body:
                    adds = sum(bool(re.match(r"v_(dual_)?fma", own)) for own in body)
                    found.append((adds / len(body), sum("branch" in own for own in body)))
    return found


def main() -> int:
    workloads = {**OPERATIONS, **MODELS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(workloads)}")
    parser.add_argument("--target", type=Path, default=Path("target/release"))
    parser.add_argument("--metal", type=Path, metavar="FOLDER", help="also translate each shader to Metal, into this folder")
    args = parser.parse_args()
    spills = 0
    for name in args.names or workloads:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            words = command(name, workloads[name], args.target, folder)
            report = compiled(words, "shaderstats,shaders" if name == "matmul" else "shaderstats", folder)
            registers = [int(count) for count in re.findall(r"^VGPRs: (\d+)", report, re.M)]
            spilled = sum(map(int, re.findall(r"^Spilled [SV]GPRs: (\d+)", report, re.M)))
            print(f"{name:14} {len(registers):3} shaders, at most {max(registers):3} registers, {spilled} spilled", flush=True)
            spills += spilled
            for share, branches in inner_loops(report):
                print(f"{'':14} an inner loop is {share:.0%} multiply-adds, with {branches} branches")
            for number, shader in enumerate(sorted(folder.glob("*.spirv")) if args.metal else []):
                args.metal.mkdir(exist_ok=True)
                metal = args.metal / f"{name}-{number}.metal"
                subprocess.run(["spirv-cross", "--msl", "--msl-version", "30000", shader, "--output", metal], check=True)
    return int(spills > 0)


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Say how near the f32 microkernel for AArch64 comes to the peak of multiply-adds, by llvm-mca's models of processors.

The peak is what the same model makes of the loop's multiply-adds alone.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

MODELS = ("apple-m1", "neoverse-n1", "neoverse-n2")
ROUNDS = 200


def output(command: list[str], text: str = "") -> str:
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def multiply_adds(loop: list[str]) -> list[str]:
    return [line for line in loop if line.startswith("fmla") and ".4s" in line]


def loops(listing: str) -> list[list[str]]:
    """Those without an inner branch, in the functions that compute patches."""
    found = []
    for function in listing.split("\n\n"):
        if "baseline::patch" not in function.partition("\n")[0]:
            continue
        lines = [(int(at, 16), text.strip()) for at, text in re.findall(r"^ *([0-9a-f]+):\s+([^/\n]+)", function, re.M)]
        for at, text in lines:
            if (branch := re.match(r"(b\.\w+|cbn?z\s+\w+,)\s+0x([0-9a-f]+)", text)) and int(branch[2], 16) < at:
                body = [own for address, own in lines if int(branch[2], 16) <= address < at]
                if not any(re.match(r"b\b|[ct]bn?z", line) for line in body):
                    found.append([*body, f"{branch[1]} top"])
    return found


def cycles(loop: list[str], model: str, suffix: str) -> float:
    command = [f"llvm-mca{suffix}", "-mtriple=aarch64", f"-mcpu={model}", f"-iterations={ROUNDS}"]
    return int(re.findall(r"Total Cycles:\s+(\d+)", output(command, "\n".join(["top:", *loop])))[0]) / ROUNDS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="a release build of libeinfach_kernels.rlib for AArch64")
    parser.add_argument("--suffix", default="", help="of the names of LLVM's programs, such as -16")
    parser.add_argument("--at-least", type=float, default=0.0, help="fail if any model has less of its peak")
    args = parser.parse_args()
    listing = output([f"llvm-objdump{args.suffix}", "-d", "--demangle", "--no-show-raw-insn", str(args.library)])
    loop = max(loops(listing), key=lambda loop: len(multiply_adds(loop)))
    print(f"{len(multiply_adds(loop))} multiply-adds among {len(loop)} instructions")
    shares = []
    for model in MODELS:
        peak, taken = (cycles(lines, model, args.suffix) for lines in (multiply_adds(loop), loop))
        shares.append(peak / taken)
        print(f"{model:12} {taken:5.1f} cycles, {shares[-1]:.0%} of the peak")
    return int(min(shares) < args.at_least)


if __name__ == "__main__":
    sys.exit(main())

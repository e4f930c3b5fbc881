#!/usr/bin/env python3
"""Compare `gpt2` with transformers and `resnet` with timm: results, speed and memory.

Build the two programs with `cargo build --release` first. The exit status is 1 if a goal is missed.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer, GPT2LMHeadModel

PROGRAMS = Path(__file__).resolve().parent / "target" / "release"
PROMPT = "The meaning of life is"
LEAST_SPEEDUP, MOST_MEMORY, LARGEST_ERROR = 1.5, 1.5, 1e-3

# A child's peak counts the memory of the process that started it, so a small Python stands between.
WITH_PEAK = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print("peak KiB", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)
"""


@dataclass
class Run:
    stdout: str
    stderr: str

    def figure(self, pattern: str) -> float:
        return float(re.findall(pattern, self.stderr)[-1])


def run(program: str, *arguments: str | Path) -> Run:
    command = [sys.executable, "-c", WITH_PEAK, PROGRAMS / program, *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    if done.returncode != 0:
        sys.exit(f"{program} failed:\n{done.stderr}")
    return Run(done.stdout, done.stderr)


def report(is_met: bool, text: str) -> bool:
    print("ok    " if is_met else "MISSED", text, flush=True)
    return is_met


def compare_gpt2(name: str, device: str, tokens: int, rounds: int) -> list[bool]:
    """The two take turns. Both are timed from the prompt to the last token; only transformers is warmed up."""
    tokenizer, model = AutoTokenizer.from_pretrained(name), GPT2LMHeadModel.from_pretrained(name).eval()
    inputs = tokenizer(PROMPT, return_tensors="pt")

    def generate(count: int) -> tuple[str, float]:
        start = time.perf_counter()
        with torch.inference_mode():
            ids = model.generate(**inputs, max_new_tokens=count, do_sample=False, pad_token_id=tokenizer.eos_token_id)
        rate = (ids.shape[1] - inputs.input_ids.shape[1]) / (time.perf_counter() - start)
        return tokenizer.decode(ids[0], skip_special_tokens=True, clean_up_tokenization_spaces=False), rate

    generate(4)
    options = ["--model", name, "--device", device, "--prompt", PROMPT, "--tokens", str(tokens), "--greedy"]
    pairs = [(run("gpt2", *options), *generate(tokens)) for _ in range(rounds)]
    ours = statistics.median(done.figure(r"([\d.]+) tokens per second") for done, _, _ in pairs)
    theirs = statistics.median(rate for _, _, rate in pairs)
    peak = max(done.figure(r"peak KiB (\d+)") for done, _, _ in pairs) * 1024
    weights = sum(weight.nbytes for weight in model.parameters())
    return [
        report(all(done.stdout == text + "\n" for done, text, _ in pairs), f"gpt2: the same {tokens} greedy tokens"),
        report(
            ours >= LEAST_SPEEDUP * theirs,
            f"gpt2: {ours:.1f} tokens per second against {theirs:.1f}, {ours / theirs:.2f} times",
        ),
        report(
            peak < MOST_MEMORY * weights,
            f"gpt2: a peak of {peak / 1e6:.0f} MB for {weights / 1e6:.0f} MB of weights, {peak / weights:.2f} times",
        ),
    ]


def compare_resnet(name: str, device: str) -> list[bool]:
    weights = hf_hub_download(name, "model.safetensors")
    model = timm.create_model(f"hf-hub:{name}", checkpoint_path=weights).eval()
    batch = np.random.default_rng(0).standard_normal((8, 3, 224, 224), dtype=np.float32)
    with torch.inference_mode():
        expected = model(torch.from_numpy(batch)).numpy()
    with tempfile.TemporaryDirectory() as folder:
        images, logits = Path(folder, "images.npy"), Path(folder, "logits.npy")
        np.save(images, batch)
        run("resnet", "--model", name, "--device", device, images, "--logits", logits)
        error = float(np.abs(np.load(logits) - expected).max())
    return [report(error <= LARGEST_ERROR, f"resnet: logits of {len(batch)} images within {error:.1e}")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpt2", default="openai-community/gpt2", metavar="NAME")
    parser.add_argument("--resnet", default="timm/resnet18.a1_in1k", metavar="NAME")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    results = compare_gpt2(options.gpt2, options.device, options.tokens, options.rounds)
    results += compare_resnet(options.resnet, options.device)
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()

"""Train the forecasting network on generated series. The defaults made the shipped weights."""

import argparse
import sys
from pathlib import Path

import torch
from safetensors.numpy import save_file

from prosar_models.forecasting.training import STEPS, pretrain


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m prosar_models.forecasting", description=__doc__)
    parser.add_argument("out", type=Path, help="the safetensors file to write")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, default=0, help="processes that generate series")
    options = parser.parse_args(arguments)
    for step, loss, weights in pretrain(
        options.steps, options.seed, options.device, options.workers
    ):
        save_file(weights, options.out)
        sys.stderr.write(f"step {step:,}: loss {loss:.4f}\n")


if __name__ == "__main__":
    # Matrix products in bfloat16 are faster, where the processor has it.
    torch.backends.mkldnn.matmul.fp32_precision = "bf16"  # type: ignore[attr-defined]
    main()

"""A stand-in for a trainer that knows nothing of jobrun. Its flags can make it go wrong as real ones do."""

import argparse
import json
import os
import time
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--resume", type=Path)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--lr", type=float, default=0.1)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--crash-after", type=int, help="fail after so many steps in one start")
    parser.add_argument("--bad-step", type=int, help="always fail at this step")
    parser.add_argument("--metrics", type=Path, help="add a line of JSON for each step")
    parser.add_argument("--seconds", type=float, default=0, help="how long a step takes")
    args = parser.parse_args()

    target = float((args.data / "target.txt").read_text()) if args.data else 1.0
    if args.batch_size > 16:
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
    first, weight = 1, 0.0
    if args.resume:
        first, weight = int(args.resume.stem.split("-")[1]) + 1, float(args.resume.read_text())
    for step in range(first, args.steps + 1):
        if step == args.bad_step or step - first == args.crash_after:
            raise OSError(f"cannot read the batch of step {step}")
        weight -= args.lr * 2 * (weight - target)
        loss = (weight - target) * (weight - target)
        print(f"step {step} loss {loss:.4g}", flush=True)
        if os.environ.get("RANK", "0") == "0":
            draft = args.out / "checkpoint.tmp"
            draft.write_text(str(weight))
            draft.rename(args.out / f"step-{step}.ckpt")
            if args.metrics:
                with args.metrics.open("a") as file:
                    print(json.dumps({"step": step, "loss": loss}), file=file)
        time.sleep(args.seconds)


if __name__ == "__main__":
    main()

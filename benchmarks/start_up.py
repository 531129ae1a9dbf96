"""Times each command from a new process to its result, beside `import torch`."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.start_up", description=__doc__)
    parser.add_argument("--weights", required=True, help="in a finished run's folder")
    parser.add_argument("--data", required=True, help="a small labelled folder")
    parser.add_argument("--image", required=True)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    aqfnet, weights = ["-m", "aqfnet_d2.cli"], ["--weights", args.weights]
    with tempfile.TemporaryDirectory() as out:
        commands = {
            "import torch": ["-c", "import torch"],
            "import Detectron2 and timm": ["-c", "import detectron2.modeling, timm"],
            "--help": [*aqfnet, "--help"],
            "a usage error": [*aqfnet, "predict"],
            "inspect": [*aqfnet, "inspect", args.data],
            "predict, one image": [*aqfnet, "predict", *weights, args.image, "--out", "OUT"],
            "eval": [*aqfnet, "eval", *weights, "--data", args.data, "--out", "OUT"],
            "train, one step": [*aqfnet, "train", *weights, "--data", args.data, "--out", "OUT", "train.max_iter=1"],
            "survey": [*aqfnet, "survey", *weights, args.data, "--out", "OUT"],
            "compare": [*aqfnet, "compare", str(Path(args.weights).parent), "--out", "OUT"],
            "export": [*aqfnet, "export", *weights, "--out", "OUT.onnx"],
            "explain": [*aqfnet, "explain", *weights, args.image, "--out", "OUT"],
        }
        print("| Command | Median, s |\n|---|--:|")
        for title, words in commands.items():
            seconds = []
            for repeat in range(args.repeats):
                command = [
                    f"{out}/{title}{repeat}{word[3:]}" if word in ("OUT", "OUT.onnx") else word for word in words
                ]
                start = time.perf_counter()
                subprocess.run([sys.executable, *command], capture_output=True, check=title != "a usage error")
                seconds.append(time.perf_counter() - start)
            print(f"| {title} | {statistics.median(seconds):.2f} |", flush=True)


if __name__ == "__main__":
    main()

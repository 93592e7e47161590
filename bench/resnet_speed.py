"""ResNet-50 on one image beside PyTorch, on every core: resnet_speed.py BUILD/example_resnet PHOTO.jpg"""

import os
import subprocess
import sys
import timeit
from functools import partial

import torch
from huggingface_hub import snapshot_download
from transformers import ResNetForImageClassification

RUNS = 30


def main() -> None:
    example, photo = sys.argv[1:]
    folder = snapshot_download("microsoft/resnet-50", allow_patterns=["*.json", "*.safetensors"])
    ours = float(subprocess.check_output([example, folder, photo, str(RUNS)], text=True).split()[-2])
    print(f"Inlay {ours:.2f} ms")
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    model: torch.nn.Module = ResNetForImageClassification.from_pretrained(folder)
    for layout in (torch.contiguous_format, torch.channels_last):
        model.to(memory_format=layout)
        pixels = torch.randn(1, 3, 224, 224).contiguous(memory_format=layout)
        with torch.inference_mode():
            theirs = min(timeit.repeat(partial(model, pixels), number=1, repeat=RUNS)) * 1e3
        print(f"PyTorch, {layout}: {theirs:.2f} ms, {theirs / ours:.2f} times as long")


if __name__ == "__main__":
    main()

"""The ResNet-50 example beside transformers, on the two photographs that scikit-learn ships."""

import importlib.util
import subprocess
from pathlib import Path

import pytest
import torch
from huggingface_hub import snapshot_download
from PIL import Image
from transformers import ConvNextImageProcessorPil, ResNetForImageClassification

PHOTOS = Path(importlib.util.find_spec("sklearn").origin).parent / "datasets" / "images"


@pytest.fixture(scope="module")
def folder():
    return snapshot_download("microsoft/resnet-50", allow_patterns=["*.json", "*.safetensors"])


def classify(build, *arguments):
    return subprocess.run([build / "example_resnet", *arguments], capture_output=True, text=True, check=False)


def test_the_top_five_are_transformers(build, folder):
    model = ResNetForImageClassification.from_pretrained(folder)
    processor = ConvNextImageProcessorPil.from_pretrained(folder)
    for photo in (PHOTOS / "china.jpg", PHOTOS / "flower.jpg"):
        with torch.no_grad(), Image.open(photo) as image:
            best = model(**processor(image, return_tensors="pt")).logits[0].softmax(0).topk(5)
        lines = [line.split("  ") for line in classify(build, folder, photo).stdout.splitlines()]
        assert [label for _, label in lines] == [model.config.id2label[index] for index in best.indices.tolist()]
        assert [float(share) for share, _ in lines] == pytest.approx(best.values.tolist(), rel=0.01, abs=1e-4)


def test_a_missing_model_is_named(build, tmp_path):
    result = classify(build, tmp_path, PHOTOS / "china.jpg")
    assert (result.returncode, result.stderr) == (1, f"{tmp_path}/config.json: cannot read it as JSON\n")

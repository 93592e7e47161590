"""Images for tests."""

import base64
import io

import numpy as np
from PIL import Image


def picture(width, height, mode="RGB", seed=0):
    """Blotches with noise on them, so that both a wrong place and a wrong filter show."""
    random = np.random.default_rng(seed)
    bands = "CMYK" if mode == "CMYK" else "RGBA"
    coarse = Image.frombytes(bands, (5, 4), random.bytes(80)).resize((width, height))
    noisy = np.array(coarse) + random.integers(-40, 40, (height, width, 4))
    return Image.frombytes(bands, (width, height), noisy.clip(0, 255).astype(np.uint8).tobytes()).convert(mode)


def encoded(image, kind="PNG", **options):
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def image_part(data):
    return {"type": "image_url", "image_url": {"url": "data:image/png;base64," + base64.b64encode(data).decode()}}

"""Decoding, resizing and fitting, against Pillow and transformers' processors."""

import io
import struct
import zlib

import numpy as np
import pytest
from pictures import encoded, picture
from PIL import Image, ImageOps
from transformers.image_transforms import convert_to_rgb
from transformers.models.mllama import image_processing_pil_mllama as mllama
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

KINDS = ["JPEG", "PNG", "WEBP"]


@pytest.fixture
def decode(driver, tmp_path):
    def run(data, *size):
        (tmp_path / "image").write_bytes(data)
        return np.array(Image.open(io.BytesIO(driver("image")(tmp_path / "image", *size, text=False))))

    return run


@pytest.fixture
def refusal(driver, tmp_path):
    def run(data):
        (tmp_path / "image").write_bytes(data)
        return driver("image").refuses(tmp_path / "image")

    return run


def as_processors_see(data):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    # Pillow 13 keeps a palette's transparency where transformers does not look for it.
    return convert_to_rgb(image.convert("RGBA") if image.mode == "P" else image, return_numpy=True)


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")],
        ("JPEG", "RGB", {"progressive": True, "subsampling": 1}),
        *[("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
        ("PNG", "P", {"transparency": bytes(range(256))}),
        ("PNG", "L", {"transparency": 128}),
        *[("WEBP", mode, {"lossless": lossless}) for mode in ("RGB", "RGBA") for lossless in (False, True)],
        ("WEBP", "RGB", {"save_all": True, "append_images": [picture(67, 45, seed=1)]}),
    ],
)
def test_decodes_as_processors_do(decode, kind, mode, options):
    data = encoded(picture(67, 45, mode), kind, **options)
    assert np.array_equal(decode(data), as_processors_see(data))


def test_sixteen_bit_grey_keeps_its_shades(decode):
    """Pillow clips these to white."""
    shades = np.arange(0, 65536, 64, dtype=np.uint16).reshape(32, 32)
    assert np.array_equal(decode(encoded(Image.fromarray(shades)))[..., 1], shades >> 8)


@pytest.mark.parametrize("kind", KINDS)
def test_exif_turns_the_image(decode, kind):
    for orientation in range(10):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[0x10F], exif[0x112] = "camera", orientation
        data = encoded(picture(23, 10), kind, exif=exif.tobytes())
        assert np.array_equal(decode(data), as_processors_see(data)), orientation


@pytest.mark.parametrize("resample", [Image.BILINEAR, Image.BICUBIC, Image.LANCZOS])
def test_resizes_as_pillow_does(decode, resample):
    image = picture(301, 97)
    for size in [(301, 97), (56, 56), (448, 31), (1, 1), (302, 400), (300, 97), (291, 77), (291, 76)]:
        assert np.array_equal(decode(encoded(image), *size, int(resample)), image.resize(size, resample)), size


def fits(driver, kind, rows):
    lines = driver("image")(kind, input="".join(" ".join(map(str, row)) + "\n" for row in rows)).splitlines()
    return [tuple(map(int, line.split())) for line in lines]


SIZES = [
    *np.random.default_rng(0).integers(30, 5000, (500, 2)).tolist(),
    *[(width, height) for width in (16, 48, 80, 560, 561, 1120, 2240) for height in (16, 112, 560, 1120, 1680)],
]


def test_tiles_as_the_processor_does(driver):
    sizes = [*SIZES, (1, 1), (9000, 1), (1, 9000)]
    for (width, height), found in zip(sizes, fits(driver, "tiles", [(*size, 560, 4) for size in sizes]), strict=True):
        canvas = mllama.get_optimal_tiled_canvas(height, width, 4, 560)
        tiles = (canvas[0] // 560, canvas[1] // 560)
        size = mllama.get_image_size_fit_to_canvas(height, width, *canvas, 560)
        assert found == (*size[::-1], *tiles[::-1], mllama.get_all_supported_aspect_ratios(4).index(tiles) + 1)


def test_fits_an_area_as_the_processor_does(driver):
    bounds = (32, 65536, 4194304)
    found = fits(driver, "area", [(*size, *bounds) for size in SIZES])
    assert [row[:2] for row in found] == [smart_resize(height, width, *bounds)[::-1] for width, height in SIZES]
    assert "200 times" in driver("image").refuses("area", input="1005 5 32 1024 65536\n")


@pytest.mark.parametrize("kind", KINDS)
def test_cut_images_are_refused(refusal, kind):
    for options in ({}, {"progressive": True, "lossless": True}):
        data = encoded(picture(67, 45), kind, **options)
        for length in (14, 40, len(data) // 2, len(data) - 20):
            assert f"the {kind.lower()} image is damaged" in refusal(data[:length]).lower()


@pytest.mark.parametrize("kind", KINDS)
def test_changed_bytes_never_crash(driver, tmp_path, kind):
    exif = Image.Exif()
    exif[0x112] = 6
    clean, random = encoded(picture(16, 16), kind, exif=exif), np.random.default_rng(0)
    for _ in range(40):
        data = np.frombuffer(clean, np.uint8).copy()
        data[random.integers(len(data), size=2)] = random.integers(256, size=2)
        data.tofile(tmp_path / "image")
        result = driver("image").run(tmp_path / "image", text=False)
        assert (result.returncode, len(result.stderr.splitlines())) in ((0, 0), (1, 1))


def test_enormous_images_are_refused_by_their_headers(refusal):
    jpeg, png = encoded(picture(8, 8), "JPEG"), encoded(picture(8, 8))
    at = jpeg.index(b"\xff\xc0") + 5
    assert "30000x20000 pixels" in refusal(jpeg[:at] + struct.pack(">HH", 20000, 30000) + jpeg[at + 4 :])
    header = b"IHDR" + struct.pack(">II", 2_000_000, 3) + png[24:29]
    assert "2000000x3 pixels" in refusal(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    webp = encoded(picture(8, 8), "WEBP")
    assert "16000x16000 pixels" in refusal(webp[:26] + struct.pack("<HH", 16000, 16000) + webp[30:])


def test_other_formats_are_named(refusal):
    for kind in ("GIF", "BMP", "TIFF"):
        assert f"{kind} is not supported" in refusal(encoded(picture(8, 8), kind))
    assert "not a JPEG, PNG or WebP" in refusal(b"hello")
    assert "empty" in refusal(b"")

"""Images as Pillow writes and reads them, and what torchvision's transforms make of one."""

import struct
import zlib

import numpy
import torch
from common import EXPECTED, write
from PIL import Image
from safetensors.torch import save_file
from torchvision.transforms import v2

FOLDER = EXPECTED / "images"

TRANSFORMS = {
    "resize": v2.Resize,
    "center_crop": v2.CenterCrop,
    "random_crop": v2.RandomCrop,
    "random_resized_crop": v2.RandomResizedCrop,
    "random_horizontal_flip": v2.RandomHorizontalFlip,
    "random_vertical_flip": v2.RandomVerticalFlip,
}

PIPELINES = [
    [("resize", {"size": 7})],
    [("resize", {"size": [16, 9], "interpolation": "bicubic"})],
    [("resize", {"size": [5, 21], "interpolation": "nearest"})],
    [("center_crop", {"size": [6, 8]})],
    [("center_crop", {"size": [14, 4]})],
    [("random_crop", {"size": 6, "padding": 2}), ("random_vertical_flip", {"p": 0.7})],
    [("random_resized_crop", {"size": 5, "scale": [0.9, 1], "ratio": [3, 4]})],
    [
        ("random_resized_crop", {"size": 6}),
        ("random_horizontal_flip", {}),
        ("normalize", {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}),
    ],
]


def planes(image: Image.Image) -> torch.Tensor:
    pixels = numpy.atleast_3d(numpy.array(image))
    return torch.from_numpy(pixels).permute(2, 0, 1).contiguous()


def write_deep_png(name: str, pixels: numpy.ndarray) -> None:
    """Pillow writes no RGB of 16 bits."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 16, 2, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    (FOLDER / name).write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


def decoded_files() -> dict[str, torch.Tensor]:
    random = numpy.random.default_rng(0)
    rgba = Image.fromarray(random.integers(256, size=(11, 13, 4), dtype=numpy.uint8))
    rgb = rgba.convert("RGB")
    files = {
        "rgb.png": (rgb, {}),
        "rgba.png": (rgba, {}),
        "gray.png": (rgb.convert("L"), {}),
        "gray_alpha.png": (rgba.convert("LA"), {}),
        "bits.png": (rgb.convert("1"), {}),
        "palette.png": (rgb.quantize(12), {}),
        "rgb.jpg": (rgb, {}),
        "progressive.jpg": (rgb, {"progressive": True, "subsampling": 0}),
        "gray.jpg": (rgb.convert("L"), {}),
        "cmyk.jpg": (Image.frombytes("CMYK", rgba.size, rgba.tobytes()), {}),
    }

    expected = {}
    for name, (image, options) in files.items():
        image.save(FOLDER / name, **options)
        saved = Image.open(FOLDER / name).convert("RGB")
        expected[f"rgb/{name}"] = planes(saved)
        expected[f"gray/{name}"] = planes(saved.convert("L"))
    expected["unchanged/rgba.png"] = planes(rgba)
    expected["unchanged/gray_alpha.png"] = planes(rgba.convert("LA"))

    deep = random.integers(65536, size=(3, 5, 3), dtype=numpy.uint16)
    write_deep_png("deep.png", deep)
    Image.fromarray(deep[..., 0].copy()).save(FOLDER / "deep_gray.png")
    expected["unchanged/deep.png"] = torch.from_numpy(deep.transpose(2, 0, 1).copy())
    expected["unchanged/deep_gray.png"] = torch.from_numpy(deep[None, ..., 0].copy())
    return expected


def transformed(image: torch.Tensor, pipeline: list[tuple[str, dict]]) -> torch.Tensor:
    to_float = v2.ToDtype(torch.float32, scale=True)
    for name, options in pipeline:
        if name == "normalize":
            image = v2.Normalize(**options)(to_float(image))
        else:
            image = TRANSFORMS[name](**options)(image)
    return to_float(image)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    expected = decoded_files()
    for place, pipeline in enumerate(PIPELINES):
        torch.manual_seed(place)
        draws = [transformed(expected["rgb/rgb.png"], pipeline) for _ in range(6)]
        expected[f"transformed/{place}"] = torch.stack(draws)

    save_file(expected, FOLDER / "expected.safetensors")
    entries = [[{"name": name, "options": options} for name, options in one] for one in PIPELINES]
    write("transforms", {"pipelines": entries})


main()

"""A folder of class folders of images, such as ImageNet's."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fast_mmd._domains.images import load_rgb
from fast_mmd._experiments.archives import visible

#: Each takes about 8 kB in every worker, and 30 ms of a core to embed.
MAX_IMAGES = 100_000

_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_VALIDATION_PREFIX = "ILSVRC2012_val_"


def find_images(folder: Path, data: Path) -> list[Path]:
    """Return the images at any depth in `folder`, which the user gave as `data`."""
    paths = []
    for pattern in ("*", "*/**/*"):  # The first star also follows links to class folders.
        for path in folder.glob(pattern):
            if path.suffix.lower() in _SUFFIXES and visible(path, folder) and not path.is_dir():
                paths.append(path)
            if len(paths) > MAX_IMAGES:
                raise ValueError(
                    f"--data {data} has more than {MAX_IMAGES:,} images. Give a part of it, such "
                    "as ImageNet's validation set."
                )
    if not paths:
        raise ValueError(
            f"--data {data} has no images. It must hold a folder of them for each class, such as "
            "n01440764/1.jpg."
        )
    return sorted(paths, key=lambda path: path.parts)


def split_images(paths: Sequence[Path]) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the images that may be explained, and of the reference.

    These are ImageNet's validation images and the others, if there are both. Otherwise every
    image has both roles.
    """
    validation = np.array([path.name.startswith(_VALIDATION_PREFIX) for path in paths])
    if validation.any() and not validation.all():
        return np.flatnonzero(validation), np.flatnonzero(~validation)
    return np.arange(len(paths)), np.arange(len(paths))


def imagenet_classes(paths: Sequence[Path]) -> np.ndarray:
    """Return each image's index among ImageNet's 1,000 classes, or -1 if its folder has no id."""
    ids = files(__package__).joinpath("imagenet_ids.txt").read_text("ascii").split()
    indices = {wordnet_id: index for index, wordnet_id in enumerate(ids)}
    return np.array([indices.get(path.parent.name, -1) for path in paths])


def read_images(paths: Sequence[Path], height: int, width: int) -> np.ndarray:
    """Return the central crop of each image at this size, as (n, height, width, 3) bytes."""
    crops = []
    for pixels in map(load_rgb, paths):
        if pixels.dtype != np.uint8:  # Wide grays have no standard white.
            pixels = np.interp(pixels, [pixels.min(), pixels.max()], [0, 255]).astype(np.uint8)
        crops.append(np.asarray(ImageOps.fit(Image.fromarray(pixels), (width, height))))
    return np.stack(crops)

"""Fills week1/, week2/ and inbox/ with crops of the two photographs that come with scikit-learn."""

from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

SCENES = {
    "week1/sky": ("china.jpg", 420, 10),
    "week1/temple": ("china.jpg", 120, 160),
    "week2/flower": ("flower.jpg", 260, 160),
    "week2/leaves": ("flower.jpg", 20, 280),
}

rng = np.random.default_rng(0)
for folder, (name, left, top) in SCENES.items():
    photo = Image.fromarray(load_sample_image(name))
    for shot, (x, y) in enumerate(rng.integers(40, size=(12, 2))):
        is_new = shot >= 10
        path = Path("inbox", f"{folder[6:]}-{shot}.jpg") if is_new else Path(folder, f"{shot}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        photo.crop((left + x, top + y, left + x + 120, top + y + 100)).save(path)

"""Frozen, pretrained networks from timm, which turn pictures into features."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from tqdm import tqdm

from ebmlib._util.errors import EbmlibError, InputError, log
from ebmlib._util.file_versions import signature
from ebmlib._util.randomness import PrivateGenerator

DEFAULT = "vit_small_patch14_dinov2.lvd142m@168"  # the winner in data/backbones.json
_SIDES = (32, 1024)
_PREPROCESSING = ("input_size", "interpolation", "mean", "std", "crop_pct", "crop_mode")
_PIXELS_AT_ONCE = 2**18  # larger batches fall out of a processor's cache


@dataclass(frozen=True, eq=False)
class Backbone:
    """A network, its preprocessing to `side` pixels, and a digest of both."""

    name: str
    network: nn.Module
    transform: Callable[[Image.Image], Tensor]
    side: int
    digest: str

    def _batches(
        self, items: Sequence[Any], read: Callable[[Any], Image.Image | None], size: int
    ) -> Iterator[list[Tensor | None]]:
        """Decoded and preprocessed in threads, one batch ahead."""

        def prepare(item: Any) -> Tensor | None:
            return None if (image := read(item)) is None else self.transform(image).float()

        with ThreadPoolExecutor(joblib.cpu_count()) as pool:
            coming = pool.map(prepare, items[:size])
            for start in range(size, len(items) + size, size):
                ready, coming = list(coming), pool.map(prepare, items[start : start + size])
                yield ready

    @torch.no_grad()
    def features(
        self, items: Sequence[Any], read: Callable[[Any], Image.Image | None]
    ) -> NDArray[np.float32]:
        """A row for each item but those that `read` passes over."""
        device, parts = next(self.network.parameters()).device, []
        size = max(_PIXELS_AT_ONCE // self.side**2, 4) * (1 if device.type == "cpu" else 16)
        with tqdm(total=len(items), unit="image", leave=False, disable=None, delay=1) as bar:
            for batch in self._batches(items, read, size):
                if images := [image for image in batch if image is not None]:
                    # A copy, since a class token is a view that keeps all the other tokens alive.
                    found = self.network(torch.stack(images).to(device))
                    parts.append(found.flatten(1).cpu().numpy().copy())
                bar.update(len(batch))
        return np.concatenate(parts) if parts else np.empty((0, 0), np.float32)


def from_pixels(pixels: NDArray[np.uint8]) -> Image.Image:
    """Channels last, or none."""
    return Image.fromarray(pixels).convert("RGB")


def _source_and_side(name: str) -> tuple[str, int | None]:
    found = re.fullmatch(r"(.+)@(\d+)", name)
    return (found[1], int(found[2])) if found else (name, None)


def full_name(name: object) -> str | None:
    """None for `none`. A folder is named so that it can be found from anywhere."""
    if name is None or name == "none":
        return None
    source, side = _source_and_side(str(name))
    if (folder := Path(source.removeprefix("local-dir:")).expanduser()).is_dir():
        source = str(folder.resolve())
    if side is not None and not _SIDES[0] <= side <= _SIDES[1]:
        raise InputError(f"backbone {name}: the size must be {_SIDES[0]} to {_SIDES[1]} pixels.")
    return source if side is None else f"{source}@{side}"


def _from_the_hub(name: str) -> tuple[Any, dict[str, Any]]:
    """The model's settings, and the options that take its weights from the cache."""
    import timm
    from huggingface_hub import try_to_load_from_cache

    known = timm.list_pretrained()
    if name not in known and name not in timm.list_models(pretrained=True, include_tags=False):
        close = "".join(f" Did you mean {x!r}?" for x in get_close_matches(name, known, n=1))
        raise InputError(
            f"backbone {name!r} is neither a folder nor in timm.list_pretrained().{close}"
        )
    settings: Any = timm.get_pretrained_cfg(name)
    repository = settings.hf_hub_id
    file = try_to_load_from_cache(repository, "model.safetensors") if repository else None
    if isinstance(file, str):
        return settings, {"pretrained_cfg_overlay": {"file": file, "custom_load": False}}
    log.warning("Downloading the backbone %s, once.", name)
    return settings, {}


def _network(source: str, side: int | None) -> nn.Module:
    import timm

    is_folder = Path(source).is_absolute()
    options: dict[str, Any]
    try:
        if is_folder:
            settings = json.loads(Path(source, "config.json").read_text(encoding="utf-8"))
            is_fixed, options = settings["pretrained_cfg"].get("fixed_input_size"), {}
        else:
            settings, options = _from_the_hub(source)
            is_fixed = settings.fixed_input_size
        options |= {"img_size": side} if is_fixed else {}
        with PrivateGenerator(0):  # the weights are drawn before they are replaced
            name = f"local-dir:{source}" if is_folder else source
            return timm.create_model(name, pretrained=True, num_classes=0, **options)
    except EbmlibError:
        raise
    except Exception as error:  # timm and the hub's client raise all kinds
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:200]}"
        raise EbmlibError(
            f"cannot load the backbone {source} ({cause}). Without a network, name as the backbone "
            "a folder that holds config.json and model.safetensors from the model's page on "
            "huggingface.co/timm, or else `none`."
        ) from error


@lru_cache(maxsize=2)
def _load(name: str, device: torch.device, version: str) -> Backbone:
    """`version` is for the cache alone, so that a folder's new weights are read."""
    from timm.data import create_transform, resolve_model_data_config

    source, side = _source_and_side(name)
    network = _network(source, side).float().eval().requires_grad_(False)
    settings = resolve_model_data_config(network)
    if side:
        settings["input_size"] = (3, side, side)
    hasher = hashlib.sha256(
        json.dumps({k: settings[k] for k in _PREPROCESSING}, sort_keys=True).encode()
    )
    for key, tensor in sorted(network.state_dict().items()):
        if "pos_embed" not in key:  # resampled for the size, which rounds by processor
            hasher.update(tensor.contiguous().numpy().tobytes())
    transform, side = create_transform(**settings), settings["input_size"][-1]
    try:
        network(torch.zeros(1, 3, side, side, dtype=torch.float32))
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"backbone {source} cannot take {side} pixels: {error}") from error
    return Backbone(name, network.to(device), transform, side, hasher.hexdigest()[:16])


def load(name: str, device: torch.device) -> Backbone:
    """`name` is a `full_name`: a timm model or a folder, and perhaps `@` and a size in pixels."""
    folder = Path(_source_and_side(name)[0])
    return _load(
        name, device, signature(folder) if folder.is_absolute() and folder.is_dir() else ""
    )

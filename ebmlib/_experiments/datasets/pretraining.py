"""The five convolutions of Table 10: trained on CIFAR-10, then frozen for CIFAR-100."""

import hashlib
from pathlib import Path
from typing import Literal

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from ebmlib._experiments.datasets.dataset import Dataset, digest
from ebmlib._experiments.datasets.download import download
from ebmlib._experiments.datasets.images import crop_and_flip, normalise
from ebmlib._util.errors import EbmlibError
from ebmlib._util.files import read_tensors
from ebmlib._util.paths import EMBEDDED, data_folder
from ebmlib._util.randomness import random_stream, torch_stream
from ebmlib._util.tensors import to_device
from ebmlib.models import cifar100_convolutions
from ebmlib.models._layers import Linear

FILE_NAME = "cifar100-convolutions.safetensors"
AUTHORS_FILE = "C3-5x16-bn-s100N"
AUTHORS_URL = (
    "https://raw.githubusercontent.com/ShuangLI59/ebm-continual-learning/"
    f"0450d69ac01625c1d227356e5367e002aaae65a4/pretrained_model/{AUTHORS_FILE}"
)
AUTHORS_SHA256 = "02e44cf21681d2d1ece1b683bae9a1525cf794f73865a69e32af330bcb4741e9"
_BATCH = 256

Source = Literal["authors"] | None


def _from_the_authors(path: Path) -> dict[str, Tensor]:
    """Gido van de Ven's checkpoint, under our layers' names."""
    if hashlib.sha256(path.read_bytes()).hexdigest() != AUTHORS_SHA256:
        raise EbmlibError(
            f"{path} is not the authors' checkpoint: its SHA-256 differs. Remove it, and it is "
            f"downloaded again. Weights of your own go in {FILE_NAME}."
        )
    weights = {}
    for key, tensor in torch.load(path, "cpu", weights_only=True)["state"].items():
        layer, kind, name = key.removeprefix("convLayer").split(".")
        weights[f"{3 * (int(layer) - 1) + (kind == 'bn')}.{name}"] = tensor
    return weights


def on_disk(source: Source) -> Path | None:
    """Without a source: the user's weights if `EBMLIB_DATA` has some, else the embedded ones."""
    paths = (
        [data_folder() / AUTHORS_FILE]
        if source
        else [data_folder() / FILE_NAME, EMBEDDED / FILE_NAME]
    )
    return next(filter(Path.exists, paths), None)


def locate(source: Source) -> Path:
    remedy = f"Put the file from {AUTHORS_URL} in {data_folder()}."
    target = data_folder() / AUTHORS_FILE
    return on_disk(source) or download(AUTHORS_URL, target, f"sha256:{AUTHORS_SHA256}", remedy)


def load_frozen(source: Source = None) -> tuple[nn.Module, str]:
    """The network, and the digest of its weights."""
    path, network = locate(source), cifar100_convolutions()
    try:
        weights = _from_the_authors(path) if source else read_tensors(path)[0]
        network.load_state_dict(weights)
        found = digest(*(weights[name].numpy() for name in sorted(weights)))
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise EbmlibError(
            f"{path} is cut off, damaged or holds other weights. Remove it, or "
            "run `ebmlib pretrain`."
        ) from error
    return network.eval(), found


@torch.no_grad()
def outputs(network: nn.Module, images: NDArray, name: str, device: torch.device) -> Tensor:
    """The network's outputs for these images of the CIFAR set `name`."""
    network = network.to(device).eval()
    result = None
    for start in range(0, len(images), _BATCH):
        batch = to_device(images[start : start + _BATCH], device)
        part = network(normalise(batch, name, torch.float32))
        if result is None:
            result = part.new_empty(len(images), part.shape[1])
        result[start : start + _BATCH] = part
    assert result is not None
    return result


def pretrain(
    cifar10: Dataset, epochs: int, seed: int, device: torch.device, bfloat16: bool = False
) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The authors' recipe. Returns the weights, and notes with the test accuracy in percent."""
    trunk = cifar100_convolutions(seed)
    generator = torch_stream(seed, "head")
    head: list[nn.Module] = [Linear(1024, 2000, generator), nn.ReLU()]
    head += [Linear(2000, 2000, generator), nn.ReLU(), Linear(2000, 10, generator)]
    network = nn.Sequential(trunk, *head).to(device)
    batches = len(cifar10.y_train) // _BATCH
    optimiser = torch.optim.Adam(network.parameters(), 1e-4, fused=True)
    for epoch in tqdm(range(epochs), "pretraining", unit="epoch", disable=None):
        rng = random_stream(seed, "pretraining", epoch)
        for rows in rng.permutation(len(cifar10.y_train))[: batches * _BATCH].reshape(batches, -1):
            images = crop_and_flip(to_device(cifar10.x_train[rows], device), rng)
            with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
                logits = network(normalise(images, "cifar10", torch.float32)).float()
            optimiser.zero_grad()
            functional.cross_entropy(logits, to_device(cifar10.y_train[rows], device)).backward()
            optimiser.step()
    predicted = outputs(network, cifar10.x_test, "cifar10", device).argmax(1).cpu().numpy()
    accuracy = 100 * float((predicted == cifar10.y_test).mean())
    weights = {name: tensor.cpu().contiguous() for name, tensor in trunk.state_dict().items()}
    notes = {"format": 2, "epochs": epochs, "seed": seed, "cifar10_accuracy": round(accuracy, 2)}
    notes["bfloat16"] = bfloat16
    return weights, {key: str(notes[key]) for key in notes}

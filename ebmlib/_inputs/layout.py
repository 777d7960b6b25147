"""What the axes and columns of a user's samples mean."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebmlib._util.errors import InputError, check_choice, listed, warn
from ebmlib._util.tensors import Shape

LAYOUTS = ("channels-first", "channels-last", "features")
_STATE_IT = f"State the layout: {', '.join(LAYOUTS)}."


def has_channels_last(shape: Shape, layout: str | None) -> bool:
    """Unless stated, the channels are the axis beside a square of pixels, or the shorter end."""
    if layout is not None:
        check_choice("layout", layout, LAYOUTS)
        if layout != "features" and len(shape) not in (2, 3):
            raise InputError(f"layout {layout} needs images, not samples of shape {shape}.")
    if len(shape) != 3 or layout:
        return len(shape) == 3 and layout == "channels-last"
    first, middle, last = shape
    return first == middle if (first == middle) != (middle == last) else last < first


def channels_first(x: NDArray, layout: str | None) -> NDArray:
    return np.moveaxis(x, 3, 1) if has_channels_last(x.shape[1:], layout) else x


def _look_like_images(x: NDArray) -> bool:
    """By their range and shape; or by alike neighbours, in one unit, along both axes."""
    sample = x[:: len(x) // 64 + 1].astype(np.float64)
    low, high = sample.min(), sample.max()
    are_bytes = high <= 255 and (sample % 1 == 0).all()
    if low >= 0 and (are_bytes or high <= 1) and (x.ndim == 4 or x.shape[1] == x.shape[2]):
        return True
    centred = sample - sample.mean(0) if len(sample) > 1 else sample
    is_smooth = all(np.diff(centred, axis=axis).var() < 1.4 * centred.var() for axis in (-1, -2))
    return bool(
        is_smooth and sample.mean(0).var() <= 100 * np.median(sample.var(0)) + centred.var()
    )


def warn_of_guessed_layout(given: Shape, x: NDArray, takes_patches: bool, has_trunk: bool) -> None:
    """For samples whose layout was not stated. `x` is what they became."""
    if takes_patches and not _look_like_images(x):
        warn(
            f"Samples of shape {given} were taken for images, but their values do not look like "
            f"pixels. {_STATE_IT} Sensor windows and the like are features."
        )
    elif len(given) == 3 and (takes_patches or has_trunk) and (given[0] <= 4) == (given[2] <= 4):
        warn(f"Samples of shape {given} were taken to have {x.shape[1]} channels. {_STATE_IT}")


def column_names(X: Any) -> list[Any] | None:
    """As JSON holds them: text and whole numbers as they are, anything else as text."""
    names = [n.item() if isinstance(n, np.generic) else n for n in getattr(X, "columns", ())]
    return [name if isinstance(name, str | int) else str(name) for name in names] or None


def are_text(columns: list[Any] | None) -> bool:
    return bool(columns) and all(isinstance(name, str) for name in columns or ())


def _are_places(columns: list[Any] | None) -> bool:
    """Whether the columns have no names but their numbers."""
    return columns is None or columns == list(range(len(columns)))


def in_training_order(x: NDArray, columns: list[Any] | None, fitted: list[Any] | None) -> NDArray:
    """The columns in the order of training. The wording of the warnings is scikit-learn's."""
    if columns and fitted:
        given, wanted = list(map(str, columns)), list(map(str, fitted))
        if given == wanted:
            return x
        if sorted(given) == sorted(wanted) and len(set(given)) == len(given):
            place = {name: number for number, name in enumerate(given)}
            return x[:, [place[name] for name in wanted]]
        odd = listed(
            sorted(set(given) ^ set(wanted)) or [n for n in set(given) if given.count(n) > 1]
        )
        if are_text(columns) and are_text(fitted):
            raise InputError(f"the columns of X are not the training features: check {odd}.")
        warn(f"The columns of X are not named as in training ({odd}), so they are taken in order.")
    elif not _are_places(fitted):
        warn(
            "X does not have valid feature names, but ContinualClassifier was fitted with feature "
            "names. Its columns are taken in the order of training."
        )
    elif not _are_places(columns):
        warn(
            "X has feature names, but ContinualClassifier was fitted without feature names. Its "
            "columns are taken in order."
        )
    return x


def in_training_shape(
    x: NDArray, shape: Shape, channels_last: bool | None, layout: str | None
) -> NDArray:
    """In the `shape` of training, whose samples came with `channels_last` (None if unknown)."""
    if x[0].size != math.prod(shape):
        raise InputError(
            f"X has {x[0].size} features, but ContinualClassifier is expecting "
            f"{math.prod(shape)} features as input."
        )
    given, wanted = ([side for side in sides if side > 1] for sides in (x.shape[1:], shape))
    if len(given) < 2:
        if channels_last:  # the training array, flattened
            return np.moveaxis(x.reshape(len(x), *shape[1:], shape[0]), 3, 1)
        if channels_last is None and len(wanted) == 3:
            warn("Flat rows are taken to be channels first. Pass images in the shape of training.")
    elif len(wanted) < 2:
        if len(given) == 3 and has_channels_last(x.shape[1:], layout):
            warn(
                "Training had flat rows, so these images are flattened as they are, channels last."
            )
    else:
        x = channels_first(x, layout)
        if [side for side in x.shape[1:] if side > 1] != wanted:
            raise InputError(f"X has samples of shape {x.shape[1:]}, but training had {shape}.")
    return x.reshape(len(x), *shape)

"""The types of settings, and one way to check a value against them."""

from functools import cache
from typing import Annotated, Any, get_origin

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from ebmlib._util.errors import InputError

# The upper ends are what int64 and float32 arithmetic can hold.
PositiveInt = Annotated[int, Field(gt=0, le=10**15)]
NonNegativeInt = Annotated[int, Field(ge=0, le=10**15)]
Positive = Annotated[float, Field(gt=0, le=1e38)]
NonNegative = Annotated[float, Field(ge=0, le=1e38)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]


@cache
def _adapter(annotation: Any) -> TypeAdapter:
    return TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))


def checked(name: str, value: Any, annotation: Any) -> Any:
    """The value, converted to the annotated type. The shell gives every value as text."""
    is_list_as_text = isinstance(value, str) and get_origin(annotation) in (list, tuple)
    try:
        found = _adapter(annotation).validate_python(
            split_list(value) if is_list_as_text else value
        )
    except ValidationError as error:
        raise InputError(_complaint(name, value, error.errors()[0]["msg"])) from None
    if isinstance(value, bool) and not isinstance(found, bool):
        raise InputError(f"{name} cannot be {value}.")
    return tuple(found) if isinstance(found, list) else found


def split_list(text: str) -> list[str]:
    """The items of `1,2` or `[1, 2]`."""
    return text.strip("[]() ").split(",")


def explain(error: ValidationError) -> str:
    """Pydantic's report on a model, as one line."""
    problems = []
    for problem in error.errors():
        if problem["type"] == "value_error":
            problems.append(str(problem["ctx"]["error"]))
        else:
            name = problem["loc"][0] if problem["loc"] else "value"
            problems.append(_complaint(str(name), problem["input"], problem["msg"]))
    return " ".join(dict.fromkeys(problems))


def _complaint(name: str, value: Any, message: str) -> str:
    return f"{name} cannot be {value!r}: {message.replace('Input should', 'it should')}."

"""What all schemas share: a base model, a base enum and the number types."""

from enum import StrEnum
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from schemas.errors import InvalidRequestError, one_of, quote

_F32 = np.finfo(np.float32)


class Schema(BaseModel):
    """Immutable, so that a schema can be part of a cache key."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @cached_property
    def key(self) -> str:
        """Equal for equal schemas with the same fields stated, and far quicker to hash."""
        return self.model_dump_json(exclude_unset=True)

    def __copy__(self) -> Self:
        """`model_copy` goes on to change fields, so what was worked out from the old ones must not come along."""
        copy = super().__copy__()
        object.__setattr__(copy, "__dict__", dict(self))
        return copy

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self.__copy__()

    def __iter__(self) -> Any:
        return ((name, getattr(self, name)) for name in type(self).model_fields)

    @classmethod
    def parse(cls, value: Any, field: str = "") -> Self:
        """Validate `value`, and report a fault as an opserve error under `field`."""
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            raise InvalidRequestError.from_pydantic(error).within(field) from None


class Choice(StrEnum):
    """An enum that is read in any letter case. `auto()` gives a member its own name as its value."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[str]) -> str:
        return name

    @classmethod
    def parse(cls, value: Any, field: str) -> Self:
        if member := (value if type(value) is cls else cls._missing_(value)):
            return member
        raise InvalidRequestError(f"expected {one_of(cls)}, got {quote(value)}", field)

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return next((member for member in cls if member.lower() == str(value).lower()), None)


def _number(value: Any) -> Any:
    # Pydantic would read true as 1 and "2" as 2. Its strict mode would refuse NumPy's numbers.
    if isinstance(value, bool | str | bytes):
        raise InvalidRequestError(f"expected a number, got {quote(value)}")
    return value


def _fits_f32(value: float) -> float:
    if not abs(value) <= float(_F32.max):
        raise InvalidRequestError(f"expected a finite number that F32 can hold, got {value}")
    return value


def _normal_f32(value: float) -> float:
    if value < float(_F32.smallest_normal):
        raise InvalidRequestError(f"expected at least {_F32.smallest_normal:.3g}, the least normal F32, got {value}")
    return value


IsNumber = BeforeValidator(_number)

Integer = Annotated[int, Field(ge=-(2**31), lt=2**31), IsNumber]
Count = Annotated[int, Field(ge=0, lt=2**31), IsNumber]
PositiveCount = Annotated[int, Field(ge=1, lt=2**31), IsNumber]
Byte = Annotated[int, Field(ge=0, le=255), IsNumber]
Real = Annotated[float, IsNumber, AfterValidator(_fits_f32)]
PositiveReal = Annotated[float, Field(gt=0), IsNumber, AfterValidator(_fits_f32), AfterValidator(_normal_f32)]
NonNegativeReal = Annotated[float, Field(ge=0), IsNumber, AfterValidator(_fits_f32)]


def as_list(entry: Any) -> BeforeValidator:
    """For a list that may also come as its one entry, or from NumPy."""

    def listed(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        return value if isinstance(value, list | tuple) else (value,)

    return BeforeValidator(listed, json_schema_input_type=entry | list[entry])

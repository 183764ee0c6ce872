"""Validation whose errors name the cause and the nearest valid choice."""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo
from pydantic import field_validator as on_field
from pydantic import model_validator as on_model

from clrepro.errors import UserError, choose

UNION_MEMBERS = ("constrained-", "dict[")


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, validate_default=True)

    @on_model(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return {choose("key", key, cls.model_fields): value for key, value in given.items()}

    @on_field("*", mode="before")
    @classmethod
    def _known_value(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[str(info.field_name)].annotation
        if get_origin(kind) is Literal:
            return choose("value", value, get_args(kind))
        if isinstance(value, bool) and {int, float} & {kind, *get_args(kind)}:
            raise UserError(f"expected a number, got {str(value).lower()}")
        return value


Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], given: Any, where: str) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        # pydantic puts the members of a union in the path, as "constrained-int" or "dict[...]".
        path = ".".join(p for p in map(str, error["loc"]) if not p.startswith(UNION_MEMBERS))
        if error["type"] == "value_error":
            cause = str(error["ctx"]["error"])
        elif error["type"] == "missing":
            cause = "is missing"
        else:
            cause = f"{error['msg'].removeprefix('Input ')}, got {error['input']!r}"
        raise UserError(": ".join(filter(None, [where, path, cause]))) from None

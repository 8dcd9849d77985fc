"""Frozen, validated settings, and the YAML files that hold them."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from coverslip.core.errors import CoverslipError, bulleted, suggest


class Settings(BaseModel):
    """Base of everything that a user configures. An unknown key is an error."""

    model_config = ConfigDict(
        frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        if unknown := [str(key) for key in given if key not in cls.model_fields]:
            raise ValueError(
                "\n    ".join(f"unknown key '{k}'. {suggest(k, cls.model_fields)}" for k in unknown)
            )
        return given

    @classmethod
    def parse(cls, given: Any, source: object, locate: Callable[[str], Path] | None = None) -> Self:
        """Validate `given`, naming `source` and every bad key on failure.

        `locate` finds a file that a setting names. Validators get it as their context.
        """
        try:
            return cls.model_validate(given, context=locate)
        except ValidationError as error:
            problems = [_describe(problem) for problem in error.errors()]
            raise CoverslipError(bulleted(f"{source} is invalid:", problems)) from None

    def is_set(self, key: str) -> bool:
        """Tell whether the user set this key. `a.b` is `b` within `a`."""
        outer, _, inner = key.partition(".")
        return outer in self.model_fields_set and (not inner or getattr(self, outer).is_set(inner))

    def subset(self, keys: Iterable[str]) -> dict[str, Any]:
        """Return some settings as JSON values. `a.b` is `b` within `a`."""
        values = self.to_json()
        return {key: reduce(getitem, key.split("."), values) for key in keys}

    def to_json(self) -> dict[str, Any]:
        """Return the settings as JSON values."""
        return self.model_dump(mode="json")


def _describe(problem: Mapping[str, Any]) -> str:
    where = ".".join(str(step) for step in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "missing":
        message = "it is required, and is absent or commented out. Add it."
    elif not isinstance(problem["input"], Mapping):
        message += f" (found {problem['input']!r})"
    return f"{where}: {message}" if where else message


def capturing(pattern: str) -> str:
    """Check that `pattern` is a regular expression with one group, which captures an id."""
    try:
        groups = re.compile(pattern).groups
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    if groups != 1:
        raise ValueError("needs exactly one (group) around the id, as in '^(TCGA-..-....)'")
    return pattern


IdPattern = Annotated[str, AfterValidator(capturing)]


class _Loader(yaml.SafeLoader):
    """Keeps `yes`, `no` and `01` as typed, since they are class names and hospital codes."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# Scalars stay text; the field that receives one converts it.
for _tag in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(
        f"tag:yaml.org,2002:{_tag}", _Loader.yaml_constructors["tag:yaml.org,2002:str"]
    )


def parse_yaml(content: bytes, source: object) -> dict[str, Any]:
    """Parse the mapping in a YAML document; an empty document gives an empty one."""
    try:
        document = yaml.load(content, _Loader) or {}
    except yaml.YAMLError as error:
        raise CoverslipError(f"{source} is not valid YAML: {error}") from None
    if not isinstance(document, dict):
        raise CoverslipError(f"{source} must hold `key: value` lines.")
    return document


def read_yaml(path: Path) -> dict[str, Any]:
    """Read the mapping in a YAML file."""
    return parse_yaml(path.read_bytes(), path)


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested values to dotted names. Those that are unset or empty are left out."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        elif value is not None and value != []:
            flat[prefix + key] = ", ".join(map(str, value)) if isinstance(value, list) else value
    return flat


def merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Deep-merge `over` into `under`. A key `a.b` is `b` within `a`; None changes nothing."""
    result = dict(under)
    for dotted, given in over.items():
        key, _, inner = str(dotted).partition(".") if dotted not in under else (dotted, "", "")
        nested = isinstance(result.get(key), Mapping)
        value = {inner: given} if inner and nested else given
        if nested and isinstance(value, Mapping):
            result[key] = merged(result[key], value)
        elif value is not None:
            result[dotted] = value
    return result


def _rising(values: tuple[float, ...]) -> tuple[float, ...]:
    if not values or values[0] <= 0 or list(values) != sorted(set(values)):
        raise ValueError("give positive numbers, each above the last")
    return values


Rising = Annotated[tuple[float, ...], AfterValidator(_rising)]

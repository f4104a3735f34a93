"""Checking JSON against a schema.

A schema is a type, a tuple of types, a list that holds its items' schema, or a dict of schemas.
"""

import json
from collections.abc import Collection
from typing import Any

from refimpl.errors import InputError

_TYPE_NAMES = {str: "text", int: "a whole number", bool: "true or false", dict: "an object"}


def check_fields(
    value: Any, schema: Any, prefix: str, required: Collection[str] | None = None
) -> None:
    """`prefix` names the value in messages. An object needs all its fields, or those `required`."""
    name = prefix.removesuffix(".")
    if isinstance(schema, dict):
        check_fields(value, dict, prefix)
        for key in schema:
            if key in value:
                check_fields(value[key], schema[key], f"{prefix}{key}.")
            elif required is None or key in required:
                raise InputError(f"{prefix}{key} is missing")
        for key in value:
            if key not in schema:
                raise InputError(f"{shown(prefix + key)} is not a field of this format")
    elif isinstance(schema, list):
        if not isinstance(value, list):
            raise InputError(f"{name} must be a list, not {shown(value)}")
        for item in value:
            check_fields(item, schema[0], f"each of {prefix}")
    else:
        allowed = schema if isinstance(schema, tuple) else (schema,)
        if type(value) not in allowed:
            raise InputError(f"{name} must be {_TYPE_NAMES[allowed[0]]}, not {shown(value)}")


def shown(value: object) -> str:
    text = json.dumps(value, default=str)  # TOML has dates too
    return text if len(text) <= 80 else text[:77] + "..."

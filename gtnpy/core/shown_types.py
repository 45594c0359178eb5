"""The signatures that `help()` and notebooks show, which name types and leave out the converters."""

import inspect
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class _Shown(str):
    """`inspect` prints an annotation's repr."""

    def __repr__(self) -> str:
        return str(self)


def _name(annotation: Any) -> str:
    origin = typing.get_origin(annotation)
    parts = typing.get_args(annotation)
    if origin is Annotated:
        return parts[2] if len(parts) > 2 else _name(parts[0])
    if origin in (typing.Union, types.UnionType):
        return " | ".join(map(_name, parts))
    if origin is typing.Literal:
        return f"Literal[{', '.join(map(repr, parts))}]"
    if origin is not None:
        return f"{_name(origin)}[{', '.join(map(_name, parts))}]"
    if annotation in (None, types.NoneType, ...):
        return "..." if annotation is ... else "None"
    return getattr(annotation, "__name__", str(annotation))


def _shown(annotation: Any) -> Any:
    return annotation if annotation is inspect.Parameter.empty else _Shown(_name(annotation))


def with_shown_types(wrapper: Function, signature: inspect.Signature) -> Function:
    """Gives the wrapper of a checked function a readable form of that function's signature."""
    parameters = [
        each.replace(annotation=_shown(each.annotation)) for each in signature.parameters.values()
    ]
    shown = signature.replace(
        parameters=parameters, return_annotation=_shown(signature.return_annotation)
    )
    wrapper.__signature__ = shown  # type: ignore[attr-defined]
    return wrapper

"""Makes the reference name each argument's type as `help()` does, without its converter.

It reads the source, and so needs neither torch nor JAX.
"""

import contextlib

import griffe


def _definition(name, package):
    """What a type alias of the package stands for, or None."""
    with contextlib.suppress(KeyError, griffe.AliasResolutionError):
        if name.canonical_path.startswith(f"{package.name}."):
            found = package.modules_collection[name.canonical_path]
            return found.value if found.is_attribute else None
    return None


def _shown(annotation, package):
    if isinstance(annotation, griffe.ExprBinOp):
        return f"{_shown(annotation.left, package)} | {_shown(annotation.right, package)}"
    if isinstance(annotation, griffe.ExprSubscript) and str(annotation.left) == "Annotated":
        own_type, _converter, *description = annotation.slice.elements
        return str(description[0]).strip("'") if description else _shown(own_type, package)
    if isinstance(annotation, griffe.ExprName | griffe.ExprAttribute):
        definition = _definition(annotation, package)
        if definition is not None and not isinstance(definition, griffe.ExprCall):
            return _shown(definition, package)
    return str(annotation)


def _functions(owner):
    for member in owner.members.values():
        if not member.is_alias:
            yield from [member] if member.is_function else _functions(member)


class ReadableTypes(griffe.Extension):
    def on_package(self, *, pkg, **_):
        for function in _functions(pkg):
            for parameter in function.parameters:
                if parameter.annotation is not None:
                    parameter.annotation = _shown(parameter.annotation, pkg)

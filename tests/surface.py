"""Lists what programs and scripts can rely on, a line for each name. Prints that when run."""

import ctypes
import enum
import importlib
import inspect
import re
from pathlib import Path

import click

import lite
import megenginelite
from lite_capi import locations
from lite_cli.commands import RUN, SUBCOMMANDS

OURS = ("lite", "megenginelite")
OLD_MODULES = "base global_setting network struct tensor utils".split()
PROTOCOLS = """__array__ __call__ __dlpack__ __dlpack_device__ __enter__ __exit__ __getitem__
__len__""".split()


def is_ours(item):
    return str(getattr(item, "__module__", "")).partition(".")[0] in OURS


def parameters(name, function):
    """A line for each, so that an added one changes no other's."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        return
    needed = [p.name for p in found if p.default is p.empty and "VAR" not in p.kind.name]
    yield f"{name} needs ({', '.join(needed)})"
    for place, p in enumerate(found):
        where = place if "POSITIONAL" in p.kind.name else "keyword"
        default = "a function" if inspect.isfunction(p.default) else repr(p.default)
        if p.default is not p.empty or "VAR" in p.kind.name:
            given = p.kind.name if p.default is p.empty else f"= {default}"
            yield f"{name} takes {where}: {p.name} {given}"


def members(name, cls):
    bases = [base.__name__ for base in cls.__mro__[1:-1] if base.__name__[0] != "_"]
    yield from (f"{name} is a {base}" for base in bases if issubclass(cls, Exception))
    if issubclass(cls, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value}" for member in cls)
        return
    if issubclass(cls, ctypes.Structure):
        yield f"{name} has {ctypes.sizeof(cls)} bytes"
    if not issubclass(cls, Exception):
        yield from parameters(name, cls)
    for key in sorted({key for base in filter(is_ours, cls.__mro__) for key in vars(base)}):
        if key[0] != "_" or key in PROTOCOLS:
            member = getattr(cls, key)
            if callable(member):
                yield from parameters(f"{name}.{key}", member)
            else:
                yield f"{name}.{key}"
            if getattr(member, "fset", None):
                yield f"{name}.{key} can be set"


def described(name, item):
    if inspect.ismodule(item):
        for key in item.__all__:
            yield from described(f"{name}.{key}", getattr(item, key))
    elif inspect.isclass(item) and is_ours(item) and not issubclass(item, ctypes._CFuncPtr):
        yield from members(name, item)
    elif inspect.isfunction(item):
        yield from parameters(name, item)
    else:
        yield name


def instances():
    """Attributes that only an object has."""
    network = lite.Network(Path(__file__).parents[1] / "models/digits.mge", threads=1)
    collector = megenginelite.TensorBatchCollector([1, 1], device_type=0)
    old = (megenginelite.LiteNetwork(), megenginelite.LiteNetworkIO(), collector)
    for item in (network, lite.Profile(None, ()), *old):
        yield from (f"{type(item).__name__}().{key}" for key in vars(item) if key[0] != "_")


def old_api():
    """It has no `__all__`, and programs rely on a star import for ctypes, `np` and `os` too."""
    for key, item in sorted(vars(megenginelite).items()):
        if key[0] != "_" and not inspect.ismodule(item) and is_ours(item):
            yield from described(f"megenginelite.{key}", item)
    others = "np os c_float c_void_p byref version __version__ MAX_DIM ctype_to_lite_dtypes"
    yield from (f"megenginelite.{key}" for key in others.split() if hasattr(megenginelite, key))
    for name in (f"megenginelite.{name}" for name in OLD_MODULES):
        for key, item in vars(importlib.import_module(name)).items():
            if key[0] != "_" and (is_ours(item) or key.startswith(("Lite", "MAX"))):
                yield f"{name}.{key}"


def commands():
    for name, command in {"MODEL": RUN, **SUBCOMMANDS}.items():
        arguments = [p.name for p in command.params if isinstance(p, click.Argument)]
        needed = [p.opts[-1] for p in command.params if isinstance(p, click.Option) and p.required]
        yield f"lite-run {name} needs ({', '.join(arguments + needed)})"
        for flag in (p for p in command.params if isinstance(p, click.Option)):
            kind = "" if flag.is_flag else " VALUE..." if flag.multiple else " VALUE"
            plain = not flag.is_flag and isinstance(flag.default, str | int | float)
            default = f" = {flag.default}" if plain else ""
            yield from (f"lite-run {name} {spelling}{kind}{default}" for spelling in flag.opts)


def c_functions():
    for header in sorted((locations.include_folder() / "lite-c").glob("*.h")):
        text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.S)
        for declaration in re.findall(r"^LITE_API ([^;]*);", text, re.M):
            yield f"{header.name}: {' '.join(declaration.split())}"


def listing():
    parts = (described("lite", lite), instances(), old_api(), commands(), c_functions())
    return list(dict.fromkeys(line for part in parts for line in part))


if __name__ == "__main__":
    print(*listing(), sep="\n")

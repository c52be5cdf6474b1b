"""Says how to install an extra. Messages take the command from here.

The name `lite` on PyPI is another project's, so the command names the extra's own requirements.
That also holds however lite was installed, and does not build it again.
"""

import importlib.util

from lite.errors import Error


def require_modules(purpose: str, extra: str, *modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise Error(f"{purpose} needs {module}: run `{install_command(extra)}`")


def install_command(extra: str) -> str:
    """Returns the command that installs an extra, such as `pip install "ray[data,serve]>=2.61"`."""
    from importlib import metadata  # slow, and needed only after a failure

    found = next(iter(metadata.distributions(name="lite")), None)
    declared = [line.partition(";") for line in (found and found.requires) or []]
    wanted = [name.strip() for name, _, marker in declared if f'extra == "{extra}"' in marker]
    # A checkout may be newer than its installation, or have none.
    return "pip install " + " ".join(f'"{name}"' for name in wanted or [f".[{extra}]"])

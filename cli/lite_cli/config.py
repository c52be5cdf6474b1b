"""`lite-run config`: prints what a C build needs."""

import shlex

import click

from lite_capi.locations import include_folder, library


@click.command()
@click.option("--cflags", is_flag=True, help="The compiler's flags.")
@click.option("--libs", is_flag=True, help="The linker's flags, with a run-time search path.")
def config(cflags: bool, libs: bool) -> None:
    """Print the flags that build a program against the C library, on one line."""
    if not cflags and not libs:
        raise click.UsageError("give --cflags, --libs or both")
    try:
        folder = library().parent
    except FileNotFoundError as error:
        raise click.ClickException(str(error)) from None
    flags = [f"-I{include_folder()}"] if cflags else []
    flags += [f"-L{folder}", "-llite", f"-Wl,-rpath,{folder}"] if libs else []
    click.echo(shlex.join(flags))

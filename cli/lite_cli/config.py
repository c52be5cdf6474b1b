"""Implements `lite-run config`, which prints what a C or C++ build needs."""

import shlex

import click

from lite_capi.locations import cmake_folder, include_folder, library, pkg_config_folder


@click.command()
@click.option("--cflags", is_flag=True, help="The compiler's flags.")
@click.option("--libs", is_flag=True, help="The linker's flags, with a run-time search path.")
@click.option("--cmakedir", is_flag=True, help="Instead, the folder for CMAKE_PREFIX_PATH.")
@click.option("--pkgconfigdir", is_flag=True, help="Instead, the folder for PKG_CONFIG_PATH.")
def config(cflags: bool, libs: bool, cmakedir: bool, pkgconfigdir: bool) -> None:
    """Print the flags that build a program against the C library, on one line."""
    if (cflags or libs) + cmakedir + pkgconfigdir != 1:
        raise click.UsageError("give --cflags, --libs or both, or --cmakedir, or --pkgconfigdir")
    try:
        folder = library().parent
    except FileNotFoundError as error:
        raise click.ClickException(str(error)) from None
    if cmakedir or pkgconfigdir:
        return click.echo(cmake_folder() if cmakedir else pkg_config_folder())
    flags = [f"-I{include_folder()}"] if cflags else []
    flags += [f"-L{folder}", "-llite", f"-Wl,-rpath,{folder}"] if libs else []
    click.echo(shlex.join(flags))

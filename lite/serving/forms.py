"""Reads the files of a form, as a browser or `curl -F` sends them."""

import asyncio
from collections.abc import AsyncGenerator, Collection

from starlette.datastructures import Headers
from starlette.formparsers import MultiPartException, MultiPartParser

from lite.errors import InvalidInput, listed, quoted


def is_form(headers: Headers) -> bool:
    """Tells whether the body is a multipart form.

    curl calls any body URL-encoded, so that is none.
    """
    return headers.get("content-type", "").lower().startswith("multipart/form-data")


def read_form(headers: Headers, body: bytes, inputs: Collection[str]) -> bytes | dict[str, bytes]:
    """Gives the files by the inputs that their fields name, or the one file whatever its name.

    Text fields, such as a button's, are left out. Call it on a thread that has no event loop.
    """
    files = asyncio.run(_files(headers, body, inputs))
    if not files:
        raise InvalidInput("the form holds no file; with curl, write -F file=@FILE")
    if len(files) == 1 and files.keys().isdisjoint(inputs):
        return files.popitem()[1]
    if others := [name for name in files if name not in inputs]:
        raise InvalidInput(
            f"the form has several files, so each field must name an input. {quoted(others[0])} "
            f"does not; there are {listed(inputs)}"
        )
    return files


async def _files(headers: Headers, body: bytes, inputs: Collection[str]) -> dict[str, bytes]:
    async def stream() -> AsyncGenerator[bytes]:
        yield body

    parser, files = MultiPartParser(headers, stream()), {}
    parser.spool_max_size = len(body)  # so that nothing goes to the disk
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise InvalidInput(f"the form cannot be read: {error.message}") from None
    try:
        for name, field in form.multi_items():
            if name in files:
                raise InvalidInput(f"the form has the field {quoted(name)} twice")
            if not isinstance(field, str):
                files[name] = await field.read()
            elif name in inputs:
                raise InvalidInput(f"the form's field {quoted(name)} must be a file, not text")
    finally:
        await form.close()
    return files

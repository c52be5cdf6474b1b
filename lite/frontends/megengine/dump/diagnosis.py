"""Says what a file is when it is no model, and what to do about it."""

import re

from lite.errors import quoted
from lite.frontends.megengine.dump import ciphers
from lite.program import COMPILED_MAGIC

_HOW_TO_NAME = "`decryption` of lite.Model (`bare_model_cryption_name` in megenginelite)"
_HOW_TO_CONVERT = (
    "with `lite-run convert`, which executes the file, calls `trace.dump` in MegEngine and checks "
    "the result"
)


def failed_download(head: bytes) -> str | None:
    """Says by the first bytes what came in place of a model or around it, or returns None."""
    if not head:
        return "the file is empty"
    if head.startswith(b"version https://git-lfs"):
        size = re.search(rb"^size (\d{1,20})", head, re.MULTILINE)
        model = f"a model of {size[1].decode()} bytes" if size else "a model"
        return f"this is a Git LFS pointer to {model}. Run `git lfs pull`"
    if re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", head, re.IGNORECASE):
        title = re.search(rb"<title>([^<]*)", head, re.IGNORECASE)
        shown = f" ({quoted(title[1].decode(errors='replace').strip())})" if title else ""
        return f"this is a web page{shown}. The download failed"
    for mark, kind in ((b"\x1f\x8b", "gzip"), (b"PK\x03\x04", "zip")):
        if head.startswith(mark):
            return f"this is a {kind} archive. Unpack it first"
    return None


def is_of_pytorch(head: bytes) -> bool:
    return head.startswith(b"PK") and bool(re.search(rb"/(data\.pkl|data/\d|code/__torch__)", head))


def diagnose(data: memoryview) -> str:
    head = bytes(data[:4096])
    if is_of_pytorch(head):
        return "this is a file of PyTorch's own. Write the model with `torch.onnx.export`"
    if head.startswith(COMPILED_MAGIC):
        return (
            "this is a compiled file, which only the C runtime loads "
            "(see `lite-run bundle`). Use the model that it was compiled from"
        )
    if head[4:8] == b"ORTM":
        return "this is in ONNX Runtime's own format. Use the ONNX file that it was made from"
    if reason := failed_download(head):
        return reason
    if head.startswith(b"mgb000"):
        return (
            "it is in the mgb0001 format, which has no public reader. "
            "Dump the model again with an open-source MegEngine"
        )
    if ciphers.looks_like_aes(data):
        return f"not a model. It looks encrypted with AES_default: pass that as {_HOW_TO_NAME}"
    if re.match(rb"\x80[\x02-\x05]", head):
        if re.search(rb"megengine\.traced_module", data):
            return f"this is a TracedModule. Make a dump of it {_HOW_TO_CONVERT}"
        return (
            "this is a pickle, such as a checkpoint from `megengine.save`: weights without a "
            f"graph. Make a dump of it and its code {_HOW_TO_CONVERT}"
        )
    if len(data) % 8 == 0:
        return (
            f"not a model. If it is encrypted, pass the cipher's name as {_HOW_TO_NAME}: "
            f"{ciphers.names()}"
        )
    return "not a MegEngine model or an ONNX file: it starts with the marks of neither"

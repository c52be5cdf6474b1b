"""Says what a file is when it is no model, and what to do about it."""

import re

from lite.dump import ciphers
from lite.errors import quoted

_HOW_TO_NAME = "`decryption` of lite.Model (`bare_model_cryption_name` in megenginelite)"


def diagnose(data: memoryview) -> str:
    head = bytes(data[:4096])
    if not head:
        return "the file is empty"
    if head.startswith(b"mgb000"):
        return (
            "it is in the mgb0001 format, which has no public reader. "
            "Dump the model again with an open-source MegEngine"
        )
    if head.startswith(b"version https://git-lfs"):
        size = re.search(rb"^size (\d{1,20})", head, re.MULTILINE)
        model = f"a model of {size[1].decode()} bytes" if size else "a model"
        return f"this is a Git LFS pointer to {model}. Run `git lfs pull`"
    if re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", head, re.IGNORECASE):
        title = re.search(rb"<title>([^<]*)", head, re.IGNORECASE)
        shown = f" ({quoted(title[1].decode(errors='replace').strip())})" if title else ""
        return f"this is a web page{shown}. The download failed"
    if ciphers.looks_like_aes(data):
        return f"not a model. It looks encrypted with AES_default: pass that as {_HOW_TO_NAME}"
    if re.match(rb"\x80[\x02-\x05]", head):
        if re.search(rb"megengine\.traced_module", data):
            return "this is a TracedModule. Load it in MegEngine, trace it and call `trace.dump`"
        return (
            "this is a pickle, such as a checkpoint from `megengine.save`: weights without a "
            "graph. Trace the network and call `trace.dump`"
        )
    for mark, kind in ((b"\x1f\x8b", "gzip"), (b"PK\x03\x04", "zip")):
        if head.startswith(mark):
            return f"this is a {kind} archive. Unpack it first"
    if len(data) % 8 == 0:
        return (
            f"not a model. If it is encrypted, pass the cipher's name as {_HOW_TO_NAME}: "
            f"{ciphers.names()}"
        )
    return "not a MegEngine model: it starts with none of the marks of a dump"

"""Compare lite's readers with the sources of every release of MegEngine.

Usage: python benchmarks/check_releases.py CLONE

For each tag it checks the header, every parameter table that lite reads (order, types, defaults and
enumerations), and the hash of every registered operator type. It runs the tag's schema generator.
"""

import math
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, get_args

from lite.frontends.megengine import enums, params
from lite.frontends.megengine.dump.parameters import TABLES, fields
from lite.frontends.megengine.dump.releases import RELEASES, Release
from lite.frontends.megengine.dump.type_ids import type_name, xxh64
from lite.ir.dtypes import DType

CODES = {"bool": "?", "int": "i", "uint": "I", "ulong": "Q", "float": "f", "double": "d"}
DEFINITIONS = ("dnn/scripts/opr_param_defs.py", "tools/param_defs/mgb_opr_param_defs.py")
SERIALIZER = "src/serialization/impl"
UNIONS = ("schema.fbs", "schema_v2.fbs")
NO_OPERATORS = ("CounterProvider", "InputMaker")  # they occur only inside a loop, which is refused

Schema = dict[str, list[str]]


class Schemas(NamedTuple):
    own: Schema
    newest: Schema


class Tag(NamedTuple):
    clone: str
    name: str

    def git(self, *arguments: str) -> str:
        command = ["git", "-C", self.clone, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    def file(self, path: str) -> str:
        """Empty where the tag has none."""
        return self.git("show", f"v{self.name}:{path}")

    def generated_schema(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            for script in ("gen_flatbuffers_schema.py", "gen_param_defs.py"):
                text = self.file(f"dnn/scripts/{script}")
                Path(folder, script).write_text(
                    text.replace("tions.Iterable", "tions.abc.Iterable")
                )
            Path(folder, "in").write_text("".join(map(self.file, DEFINITIONS)))
            command = [sys.executable, "-W", "ignore", "gen_flatbuffers_schema.py", "in", "out"]
            subprocess.run(command, cwd=folder, check=True)
            return Path(folder, "out").read_text()


def declarations(schema: str) -> Schema:
    """The entries of each table, enumeration and union, without white space."""
    schema = re.sub(r"//.*", "", schema)
    return {
        name: [entry for entry in re.split("[;,]", re.sub(r"\s", "", body)) if entry]
        for name, body in re.findall(r"(?:table|enum|union)\s+(\w+)[^{]*\{([^}]*)\}", schema)
    }


def numbered(entries: list[str], first: int = 0) -> dict[int, str]:
    members, number = {}, first - 1
    for entry in entries:
        name, _, given = entry.partition("=")
        number = int(given) if given else number + 1
        members[number] = name.rstrip("_").removeprefix("param.")
    return members


def header_faults(tag: Tag, release: Release) -> Iterator[str]:
    text = tag.file("src/core/include/megbrain/version.h")
    major, minor, patch = map(int, re.findall(r"#define MG[BE]_(?:MAJOR|MINOR|PATCH) +(\d+)", text))
    if (version := (major * 1000 + minor) * 100 + patch) != release.version:
        yield f"its version is {version}"
    source = tag.git("grep", "-h", "", f"v{tag.name}", "--", f"{SERIALIZER}/serializer_oss*")
    magics = {bytes.fromhex(re.findall(r"MGB_MAGIC = 0x(\w+)", source)[0])[::-1].decode()}
    magics |= {"MGBS"} if "compat_older_version" in source else set()
    magics |= {"mgv2"} if tag.file(f"{SERIALIZER}/schema_v2.fbs") else set()
    if magics != set(release.magics):
        yield f"it writes {sorted(magics)}"
    if ("add_metadata" in source) != release.metadata:
        yield "lite is wrong about its metadata"


def table_faults(declaration: Any, name: str, release: Release, schemas: Schemas) -> Iterator[str]:
    """Fields that came later lie past the end of the table, and keep their defaults."""
    schema, newest = schemas
    dialect, unread = release.dialect, dict(enumerate(schema[name]))
    todays = schema[name] if declaration is params.CudnnAttention else newest[name]
    for position, field in enumerate(fields(declaration)):
        slot = dialect.slot(declaration, field.name, position)
        if slot is None or slot not in unread:
            continue
        entry = unread.pop(slot)
        kind, _, default = entry.partition(":")[2].partition("=")
        ours = declaration._field_defaults[field.name]
        if field.item is not None:
            same = kind.startswith("[")
        elif kind == "DTypeEnum":
            same = default.lower() == ours
        elif field.members:
            members = dialect.formats if field.members == get_args(enums.Format) else field.members
            theirs = numbered(schema[kind]).items()
            if declaration is params.Correlation:  # it kept an older list, and has only NCHW
                theirs = {0: numbered(schema[kind])[0]}.items()
            same = theirs <= dict(enumerate(members)).items() and default.rstrip("_") == ours
        else:
            number = float({"true": "1", "false": "0", "": "0"}.get(default, default))
            same = CODES[kind] == field.code and math.isclose(number, ours, rel_tol=1e-7)
        if not same or entry.partition(":")[0] != todays[position].partition(":")[0]:
            yield f"{declaration.__name__}.{field.name} is read from {entry}"
    for entry in unread.values():
        if not (entry.startswith("output_block_size") and dialect.winograd):
            yield f"{declaration.__name__} lacks {entry}"


def schema_of(tag: Tag) -> Schema:
    """The parameter tables, and each format's union of them under its file's name."""
    schema = declarations(tag.generated_schema() + tag.file("src/opr/impl/mgb_cpp_opr.fbs"))
    for file in UNIONS:
        schema[file] = declarations(tag.file(f"{SERIALIZER}/{file}")).get("OperatorParam", [])
    return schema


def parameter_faults(release: Release, schemas: Schemas) -> Iterator[str]:
    todays = numbered(schemas.newest[UNIONS[0]], 1)
    for file in UNIONS:
        for number, name in numbered(schemas.own[file], 1).items():
            declaration = TABLES.get(number)
            if declaration is not None and name != todays[number]:
                yield f"member {number} of the union in {file} is {name}"
            elif declaration not in (None, DType) and name != "OptionalAxis":  # those are converted
                if declaration is params.MultiHeadAttn and release.dialect.cudnn_attention:
                    declaration = params.CudnnAttention
                yield from table_faults(declaration, name, release, schemas)


def type_faults(tag: Tag, release: Release) -> Iterator[str]:
    text = tag.git(
        "grep", "-h", "-A1", "-E", "MGB_SEREG_|SERGE_OPR", f"v{tag.name}", "--", "src", ":!*test*"
    )
    for macro, name in set(
        re.findall(r"^\s*(MGB_SEREG_\w+|SERGE_OPR\w+)\(\s*([\w:]+)", text, re.M)
    ):
        if not name.removeprefix("opr::")[0].isupper() or name in NO_OPERATORS:
            continue
        if "COMPAT" in macro or "ENTRY" in macro:  # these only load, or only call the others
            continue
        bare = re.sub(r"V\d$", "", name)
        spellings = {"MGBS": bare, "MGBC": f"{name}\0", "mgv2": bare}
        if "V2" in macro:
            spellings = {"mgv2": bare if "WITHOUT_TAIL" in macro else f"{name}\0"}
        for magic in spellings.keys() & set(release.magics):
            if type_name(xxh64(spellings[magic].encode()), magic) != bare:
                yield f"{name} is unknown in {magic} files"


def main(clone: str) -> int:
    releases = {release.name: release for release in RELEASES if "+" not in release.name}
    tags = {name.removeprefix("v") for name in Tag(clone, "").git("tag", "-l", "v*").split()}
    if unmatched := tags ^ releases.keys():
        print("known only to lite, or only to the clone:", *sorted(unmatched))
        return 1
    newest, count = schema_of(Tag(clone, list(releases)[-1])), 0
    for name, release in releases.items():
        tag = Tag(clone, name)
        faults = {*header_faults(tag, release), *type_faults(tag, release)}
        faults.update(parameter_faults(release, Schemas(schema_of(tag), newest)))
        for fault in sorted(faults):
            print(f"{name}: {fault}")
            count += 1
    print(f"{len(releases)} releases, {count} differences")
    return int(count > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)

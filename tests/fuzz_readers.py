"""Coverage-guided fuzzing of the readers. Needs atheris; test_bad_files.py has a seeded form.

python tests/fuzz_readers.py FOLDER -max_total_time=300 -rss_limit_mb=2048

Under atheris the process grows by about 1.5 KB an input, which it does not without. For longer
runs, repeat the command: it goes on from the inputs in FOLDER.
"""

import sys
from pathlib import Path


def samples():
    paths = sorted((Path(__file__).parent / "cases").rglob("*.mge"))
    return [path.read_bytes() for path in paths if path.stat().st_size < 6000]


def read(data):
    """Whether the bytes are a model that lowers. Any error but lite's own is a fault."""
    import lite

    try:
        model = lite.Model(data)
        return bool(model.outputs) and model.test_cases is not None
    except lite.Error:
        return False


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["lite"]):
        import lite  # noqa: F401

    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for number, sample in enumerate(samples()):
        (folder / f"sample{number}").write_bytes(sample)
    atheris.Setup(sys.argv, read)
    atheris.Fuzz()

"""Time what loading must keep in proportion: long graphs, and RC4 decryption.

Usage: python benchmarks/loading.py
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import lite

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from dumps import Writer


def least_seconds(action: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def read_and_lower(operators: int) -> float:
    writer = Writer()
    x = y = writer.input("x", (4, 4))
    for _ in range(operators // 2):
        y = writer.elemwise("ADD", writer.elemwise("TANH", y), x)
    dump = writer.v2(y=y)
    return least_seconds(lambda: lite.Model(dump).outputs)


def decrypt(cipher: str, size: int) -> float:
    """Zeros decrypt to no model, which shows only once all of them are decrypted."""
    data = bytes(size)

    def attempt() -> None:
        try:
            lite.Model(data, decryption=cipher)
        except lite.InvalidModel:
            return
        raise AssertionError("zeros were taken for a model")

    return least_seconds(attempt)


if __name__ == "__main__":
    short, long = read_and_lower(5_000), read_and_lower(50_000)
    print(f"5,000 operators {short:.2f} s; 50,000 {long:.2f} s; ratio {long / short:.1f}")
    print(f"RC4_default, 100 MB: {decrypt('RC4_default', 100_000_000):.2f} s")

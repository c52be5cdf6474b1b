"""Which networks are compared, and where their files lie."""

from dataclasses import dataclass
from pathlib import Path

BENCHMARKS = Path(__file__).parents[1]

CONVOLUTIONAL = "resnet18 resnet50 mobilenet_v2 shufflenet_v2 yolox unet".split()
FLOAT = [*CONVOLUTIONAL, "bert", "vit"]
INT8 = ["resnet18_int8", "mobilenet_v2_int8"]
SUITE = [*FLOAT, *INT8]
OTHERS = ["shufflenet_v2_u8", "tiny_mlp"]  # in no mean
# These are of make_families.py, and are timed only against the ONNX peers.
FAMILIES = """grouped large_windows gated_silu window_attention resolutions transposed_head pyramid
    upscaler separable_gru normed small_crops""".split()
OTHER_FAMILIES = [f"{name}_other" for name in FAMILIES]
ALL = [*SUITE, *OTHERS, *FAMILIES, *OTHER_FAMILIES]
# The ONNX peers get lite's export of these, not PyTorch's.
NO_TORCH_MODEL = ["shufflenet_v2_u8", *FAMILIES, *OTHER_FAMILIES]


@dataclass(frozen=True)
class Case:
    """A network of make_zoo.py or make_families.py, with what the benchmark derives from it."""

    folder: Path
    name: str
    suffix: str = ".mge"  # It is ".onnx" where PyTorch has made the network.

    @property
    def model(self) -> Path:
        return self.folder / f"{self.name}{self.suffix}"

    @property
    def is_family(self) -> bool:
        return self.name.removesuffix("_other") in FAMILIES

    def derived(self, file: str) -> Path:
        folder = work_folder(self.folder) / self.name
        folder.mkdir(parents=True, exist_ok=True)
        return folder / file


def other_size(name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """One more in the batch, and shorter sides or sentences where the network allows them."""
    batch, *rest = shape
    axes = {"vit": (), "tiny_mlp": (), "bert": (0,), "shufflenet_v2_u8": (0, 1)}.get(name, (1, 2))
    return (batch + 1, *(size - 32 * (axis in axes) for axis, size in enumerate(rest)))


def work_folder(folder: Path) -> Path:
    return folder / "bench"


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    fields = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    name = fields.get("model name", "an unnamed processor")
    return f"{name} (family {fields.get('cpu family')}, model {fields.get('model')})"

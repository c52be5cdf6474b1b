"""Which networks are compared, and where their files lie."""

from dataclasses import dataclass
from pathlib import Path

BENCHMARKS = Path(__file__).parents[1]

CONVOLUTIONAL = "resnet18 resnet50 mobilenet_v2 shufflenet_v2 yolox unet".split()
FLOAT = [*CONVOLUTIONAL, "bert", "vit"]
INT8 = ["resnet18_int8", "mobilenet_v2_int8"]
SUITE = [*FLOAT, *INT8]
OTHERS = ["shufflenet_v2_u8", "tiny_mlp"]  # in no mean
NO_TORCH_MODEL = ["shufflenet_v2_u8"]  # the ONNX peers get lite's export of these, not PyTorch's


@dataclass(frozen=True)
class Case:
    """A network of make_zoo.py, with what the benchmark derives from it."""

    folder: Path
    name: str

    @property
    def model(self) -> Path:
        return self.folder / f"{self.name}.mge"

    def derived(self, file: str) -> Path:
        folder = work_folder(self.folder) / self.name
        folder.mkdir(parents=True, exist_ok=True)
        return folder / file


def work_folder(folder: Path) -> Path:
    return folder / "bench"


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    fields = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    name = fields.get("model name", "an unnamed processor")
    return f"{name} (family {fields.get('cpu family')}, model {fields.get('model')})"

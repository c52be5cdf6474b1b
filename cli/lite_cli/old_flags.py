"""Declares the flags of MegEngine's `load_and_run`. A name that ends in `=` takes a value."""

import click

from lite_cli.options import Options, count, magnitude, option, switch

HONOURED = [
    switch("--cpu", "The CPU, on one thread."),
    switch("--cpu-default", "The same."),
    switch("--cuda", "The same as --device cuda."),
    switch("--tensorrt", "The same as --device tensorrt."),
    option("--tensorrt-cache", "DIR", "The same as --cache-dir."),
    switch("--enable-ioc16", "The same as --precision float16."),
    count("--multithread", "The CPU, on N threads."),
    count("--multithread-default", "The same."),
    option("--multi-thread-core-ids", "A,B", "Run only on these cores."),
    switch("--fast-run", "On CUDA, take longer to choose the convolution algorithms."),
    switch("--full-run", "The same."),
    switch("--reproducible", "Deterministic kernels only."),
    switch("--const-shape", "Fixed sizes, which lite-run always uses."),
    switch("--disable-mem-opt", "Reuse no buffers."),
    switch("--disable-assert-throw", "Only report an embedded check that fails."),
    switch("--model-info", "Print the inputs and outputs."),
    switch("--verbose", "Tell each step on standard error."),
    switch("--wait-gdb", "Print the process id, and wait for Enter."),
    option("--profile", "FILE", "Write the JSON that profile_analyze reads."),
    option("--profile-host", "FILE", "The same."),
    option("--io-dump", "FILE", "Write every variable's values as text."),
    switch("--io-dump-stdout", "Print them."),
    switch("--io-dump-stderr", "Print them on standard error."),
    option("--bin-io-dump", "DIR", "Write them in binary."),
    option("--bin-out-dump", "DIR", "Write the outputs of each test case in binary."),
    option("--range", "R", "Fail if a float's magnitude passes R.", type=magnitude),
    option("--packed-model-dump", "FILE", "Write the model as a packed one."),
    option("--pack-info-json", "FILE", "Its settings."),
    option("--pack-cache", "FILE", "Its algorithm cache, which only MegEngine uses."),
    option("--pack-info-cryption", "NAME", "The cipher that the settings are encrypted with."),
    option("--pack-model-cryption", "NAME", "The cipher that the model is encrypted with."),
    switch("--fitting", "Time each device and thread count, and go on with the fastest."),
    option("--dump-fitting-model", "FILE", "Write a packed model that asks for the fastest."),
]

NO_EFFECT = {
    "ONNX Runtime chooses its own kernels": (
        "workspace-limit= fast-run-algo-policy= fast-run-shared-batch-size="
    ),
    "lite chooses its own layouts": (
        "enable-nchw4 enable-chwn4 enable-nchw32 enable-nchw64 enable-nchw44 enable-nchw44-dot "
        "enable-nchw88 enable-nhwcd4 layout-transform="
    ),
    "lite always fuses operators and packs weights": (
        "optimize-for-inference enable-fuse-conv-bias-nonlinearity enable-fuse-conv-bias-with-z "
        "enable-fuse-preprocess fuse-grain weight-preprocess enable-jit"
    ),
    "it belongs to MegEngine's executor": (
        "record-comp-seq record-comp-seq2 fake-first no-sanity-check share-param-mem copy-to-host "
        "lite mdl"
    ),
}

REFUSED = {
    "ONNX Runtime makes no such promise": "binary-equal-between-batch",
    "there is no static memory plan; `lite-run profile` shows the peak": "get-static-mem-info=",
    "it debugs MegEngine's own kernels": "check-dispatch check-var-value=",
    "a vendor library needs MegEngine's plugin interface": (
        "c-opr-lib= c-opr-lib-with-param c-opr-init-interface="
    ),
    "lite writes no .mge graph; use `lite-run export`": "model-dump= layout-transform-dump=",
}

HIDDEN = [
    click.Option([f"--{name.rstrip('=')}"], is_flag=not name.endswith("="), hidden=True)
    for table in (NO_EFFECT, REFUSED)
    for names in table.values()
    for name in names.split()
]


def answer(options: Options) -> None:
    """Refuses a flag that cannot be honoured, and notes those that do nothing."""

    def given(table: dict[str, str]) -> list[tuple[str, str]]:
        flags = [(n.rstrip("="), why) for why, names in table.items() for n in names.split()]
        return [(name, why) for name, why in flags if getattr(options, name.replace("-", "_"))]

    for name, reason in given(REFUSED):
        raise click.ClickException(f"--{name} is refused: {reason}")
    for name, reason in given(NO_EFFECT):
        note(f"--{name} has no effect: {reason}")


def note(text: str) -> None:
    click.echo(f"note: {text}", err=True)

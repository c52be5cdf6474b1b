"""Declares the commands and their flags."""

import click

from lite_cli import old_flags
from lite_cli.config import config
from lite_cli.options import (
    DEVICE,
    INPUT,
    JSON,
    LABELS,
    PICTURE_INPUT,
    PICTURES,
    PLACE,
    READING,
    SHAPE_RANGE,
    TUNING,
    WRITER,
    axes,
    byte_count,
    command,
    count,
    magnitude,
    option,
    share,
    switch,
)

_BATCH = count("--batch-size", "Repeat or cut every input's first axis to this size.")
_INPUTS = option("--inputs", "DIR", "A folder or glob of arrays or pictures: one input to a file.")
_FEED = [INPUT, _BATCH, *DEVICE]
_RAY = option(
    "--ray",
    "[ADDRESS]",
    "Run on Ray: on the cluster at ADDRESS, or on one started here.",
    is_flag=False,
    flag_value="local",
)


def _limit(flag: str, help: str, default: str) -> click.Option:
    return option(flag, "SIZE", help, type=byte_count, default=default, show_default=True)


RUN = command(
    "run",
    """Run the MegEngine dump MODEL, and print timings and a summary of each output.

    \b
    Other commands, each with its own --help:
      lite-run convert FILE    make a dump from a checkpoint
      lite-run inspect MODEL   what the file holds, and what is unsupported
      lite-run export MODEL    write it as ONNX
      lite-run verify MODEL    compare its outputs with expected ones
      lite-run profile MODEL   the slowest operators, a timeline, a picture of memory
      lite-run tune MODEL      find its fastest settings, in float or int8
      lite-run batch MODEL     run it over many inputs, here or on Ray
      lite-run serve MODEL...  serve it over HTTP, in the Open Inference Protocol
      lite-run pack MODEL      write a packed or encrypted model
      lite-run compile MODEL   write it for the C runtime, which needs no Python
      lite-run bundle -o DIR   write a folder that runs lite with no Python installed
      lite-run doctor          which devices work here, and what the others lack
      lite-run config          the flags for building a C program

    Every flag of load_and_run is known, in each of its spellings. Those not listed here are
    accepted with a note, or refused with the reason.""",
    [
        *_FEED,
        count("--iter", "Timed runs.", 10, least=0),
        count("--warmup-iter", "Runs before those.", 1, least=0),
        option("--duration", "SECONDS", "Run for this long, in place of --iter.", type=magnitude),
        count("--thread", "Copies of the network that run at once.", 1, most=1024),
        option("--save-outputs", "FILE.npz", "Write the outputs, by name."),
        count("--top", "Show each output's N largest values. Default with --labels: 5."),
        LABELS,
        JSON,
        *PICTURES,
        *READING,
        *old_flags.HONOURED,
        *old_flags.HIDDEN,
    ],
)
click.version_option(package_name="lite", message="lite %(version)s")(RUN)

SUBCOMMANDS = {
    "config": config,
    "convert": command(
        "convert",
        "Make a dump from MODEL, a checkpoint, a TracedModule, or weights as .safetensors or .npz, "
        "and write it only if lite's results match the eager module's.\n\nThis executes the file, "
        "if it is a pickle, and the code, in a subprocess: convert only what you trust.",
        [
            option("-o --output", "OUT.mge", "The file to write.", required=True),
            option(
                "--code",
                "FILE:NAME",
                "The network's class or factory, as in net.py:Net or 'models.resnet:make(depth=18)'"
                ". A TracedModule needs none.",
            ),
            option(
                "--input",
                "NAME:VALUE",
                "A shape {1,3,224,224} or {1,128}:int32, a .npy or .npz file, or numbers 1,2. "
                "Repeat it for each input.",
                multiple=True,
                required=True,
            ),
            option("--python", "PATH", "One with MegEngine. Without it, tell how to make one."),
            option("--key", "NAME", "The entry to take, where several sets of weights fit."),
            option("--ignore-weights", "GLOB", "Names that need not fit.", multiple=True),
            switch("--quantize", "Make an int8 dump from a checkpoint of QAT training."),
            switch("--one-path", "Where the code reads tensors' values, all inputs take one path."),
            option(
                "--fixed",
                "[AXES]",
                "Have the dump refuse other sizes, on axes such as 2,3 or on all.",
                is_flag=False,
                flag_value="all",
                type=axes,
            ),
            option(
                "--tolerance",
                "X",
                "The largest relative error.",
                type=magnitude,
                default=1e-3,
                show_default=True,
            ),
            JSON,
        ],
    ),
    "bundle": command(
        "bundle",
        "Write a folder with lib/liblite.so, include/ and bin/lite-run, which runs models on the "
        "CPU of a machine that has no Python.",
        [
            option("-o --output", "DIR", "A new or empty folder.", required=True),
            switch("--runtime", "Write only the small C runtime, which runs compiled files."),
            JSON,
        ],
        takes_model=False,
    ),
    "compile": command(
        "compile",
        "Write MODEL as a file for the C runtime, once that has agreed with the Python engine. "
        "`lite-run bundle --runtime` writes the library.",
        [
            option("-o --output", "FILE", "The file to write.", required=True),
            option(
                "--isa",
                "NAME",
                "avx2, avx2_vnni, avx512, avx512_vnni, neon, neon_dot or portable. It may be "
                "repeated. Default: this processor's best, and its family's baseline.",
                multiple=True,
            ),
            option(
                "--shape shapes",
                "NAME:SHAPE",
                "Serve these sizes too, as in 'data:4x3x?x?;info:4x5'. It may be repeated.",
                multiple=True,
            ),
            switch("--fixed", "Serve only the model's own sizes, and those of --shape."),
            option(
                "--only outputs",
                "NAME",
                "Keep only this output. It may be repeated.",
                multiple=True,
            ),
            TUNING,
            option("--encrypt", "NAME", "A built-in cipher. Default: an encrypted model's own."),
            switch("--builtin-key", "Encrypt with MegEngine's key, which is public."),
            switch("--clear", "Write an encrypted model's weights in the clear."),
            LABELS,
            PICTURE_INPUT,
            INPUT,
            _INPUTS,
            JSON,
            *PICTURES,
            *READING,
        ],
    ),
    "doctor": command(
        "doctor",
        "Report each device: its driver, libraries and kernels, and for one that cannot work, the "
        "cause and the remedy.",
        [option("--device", "NAME", "Only this one. Exit with 1 if it cannot work."), JSON],
        takes_model=False,
    ),
    "inspect": command(
        "inspect",
        "Tell what MODEL holds, without running it.",
        [option("--device", "NAME", "List what it would leave to the CPU."), JSON, *READING],
    ),
    "export": command(
        "export",
        "Write MODEL as a standard ONNX file.",
        [
            option("-o --output", "OUT.onnx", "The file to write.", required=True),
            switch("--fixed", "Keep the dumped input sizes. Default: dynamic sizes."),
            option(
                "--dynamic",
                "batch|NAME=[INPUT:]AXIS",
                "Leave only these axes open, under these names. It may be repeated.",
                multiple=True,
            ),
            switch("--qdq", "Write int8 as Q/DQ pairs, and tell how far that moves the results."),
            option("--tuning", "FILE", "With --qdq: what `lite-run tune --int8` found."),
            LABELS,
            PICTURE_INPUT,
            INPUT,
            _INPUTS,
            JSON,
            *PICTURES,
            *READING,
        ],
    ),
    "verify": command(
        "verify",
        "Compare MODEL's outputs with expected ones, by default those of its embedded test cases. "
        "A mismatch exits with 1.",
        [
            option("--expect", "FILE.npz", "Outputs by name. It may hold the inputs too."),
            option("--dumps", "DIR", "MegEngine's binary I/O dumps of one run."),
            option("--against-onnx", "FILE", "An ONNX file, such as its export."),
            option("--against-megengine", "PYTHON", "The real MegEngine, in that interpreter."),
            option("--against-device", "DEVICE", "The same model on another device."),
            option("--against-precision", "NAME", "The same model in tf32 or float16, on a GPU."),
            option("--against-tuning", "FILE", "The same model with this tuning."),
            option("--against-model", "FILE", "Another dump, such as one in another precision."),
            option("--against-writer", "RELEASE", "The MegEngine that wrote that other dump."),
            _INPUTS,
            option(
                "--tolerance",
                "X",
                "For floats, the largest |a - b| / max(|a|, |b|, 1).",
                type=magnitude,
                default=1e-3,
                show_default=True,
            ),
            count("--steps", "For integers, the largest |a - b|.", 0, least=0),
            option(
                "--max-norm",
                "X",
                "In place of those two: the norm of the differences, over that of the values.",
                type=magnitude,
            ),
            option(
                "--min-top1", "SHARE", "Or: items with the same top class, as 0.99.", type=share
            ),
            option("--min-psnr", "DB", "Or: the peak signal-to-noise ratio.", type=magnitude),
            option(
                "--classes",
                "FILE|folders",
                "The inputs' true classes, for each side's accuracy: lines of FILE CLASS, or each "
                "input's folder.",
            ),
            LABELS,
            *_FEED,
            JSON,
            *PICTURES,
            *READING,
        ],
    ),
    "profile": command(
        "profile",
        "Print MODEL's slowest operators. With -o, write chrome_timeline.json for Perfetto, "
        "memory_flow.svg, and profile.json for profile_analyze.",
        [
            option("-o --output", "DIR", "The folder for the files."),
            count("--top", "Operators to list.", 15),
            count("--iter", "Timed runs.", 5),
            *_FEED,
            JSON,
            *PICTURES,
            *READING,
        ],
    ),
    "tune": command(
        "tune",
        "Time MODEL on each device, thread count and graph variant, check the outputs, and save "
        "the fastest for --tuning. int8 must gain 10%. --device and --threads narrow the search.",
        [
            option("-o --output", "FILE", "Default: MODEL.tuning.json."),
            option("--int8", "SAMPLES", "Also quantize, on a folder, glob or .npz of inputs."),
            option("--max-error", "X", "The bound on the error of int8.", type=magnitude),
            option("--min-top1", "SHARE", "The top classes that int8 must keep.", type=share),
            INPUT,
            _BATCH,
            *PLACE,
            JSON,
            *PICTURES,
            *READING,
        ],
    ),
    "batch": command(
        "batch",
        "Run MODEL over INPUTS, a folder or glob of arrays or pictures, or Parquet, and write the "
        "results as Parquet. The same command resumes. If an input fails, it exits with 1.",
        [
            click.Argument(["inputs"]),
            option("-o --output", "DIR", "The folder for the results.", required=True),
            _RAY,
            count("--workers", "Networks that run at once on Ray."),
            count("--batch-size", "Join up to N inputs along axis 0."),
            option("--key", "COLUMN", "The column that names the rows of Parquet inputs."),
            LABELS,
            count("--top", "With labels, the classes to name in each row. Default: 5."),
            *DEVICE,
            JSON,
            *PICTURES,
            *READING,
        ],
    ),
    "serve": command(
        "serve",
        "Serve each MODEL under its file's stem, in the Open Inference Protocol (KServe V2) over "
        "HTTP. SIGTERM and Ctrl-C give the requests in flight 20 seconds.",
        [
            click.Argument(["models"], nargs=-1, metavar="[MODEL]..."),
            option("--host", "ADDRESS", "Where to listen.", default="127.0.0.1", show_default=True),
            count("--port", "0 takes a free one.", 8000, least=0, most=65535),
            option(
                "--token-file", "FILE", "Require this bearer token. Default: $LITE_SERVE_TOKEN."
            ),
            count("--workers", "Runs of each model at once.", 1, most=1024),
            count("--batch-size", "Join up to N requests along axis 0."),
            option(
                "--batch-wait",
                "SECONDS",
                "How long a request waits for others.",
                type=magnitude,
                default=0.005,
                show_default=True,
            ),
            count("--max-queue", "Requests that may wait for each model.", 64, least=0),
            _limit("--max-request-bytes", "Of a body, and of what it unpacks to.", "16MiB"),
            count("--max-pixels", "Of a picture.", 2**26),
            count("--max-rows", "On axis 0 of a request's inputs.", 2**14),
            _limit("--max-input-bytes", "Of a request's inputs, in the model's types.", "64MiB"),
            _limit("--max-tensor-bytes", "Of any tensor that a request's run makes.", "2GiB"),
            _limit("--max-response-bytes", "Of an answer.", "256MiB"),
            option(
                "--timeout",
                "SECONDS",
                "From the last byte of a request to its answer.",
                type=magnitude,
                default=120,
                show_default=True,
            ),
            switch("--access-log", "Log every request, and not only those that fail."),
            option(
                "--labels", "[NAME:]FILE", "Class names: one to a line, or JSON.", multiple=True
            ),
            option("--tuning", "[NAME:]FILE", "What `lite-run tune` found.", multiple=True),
            _RAY,
            count("--replicas", "Processes that serve on Ray. Default: 1."),
            *(flag for flag in DEVICE if flag.name != "tuning"),
            *PICTURES,
            *READING,
        ],
    ),
    "pack": command(
        "pack",
        "Write MODEL as a packed model. It stores a tuning, shape ranges, labels and the flags for "
        "pictures, as the defaults of every front end. MegEngine Lite loads a dump's pack too, "
        "unless it has --picture-input.",
        [
            option("-o --output", "FILE", "The file to write.", required=True),
            option("--settings", "FILE.json", "Device, threads, IO and extra_info."),
            option("--encrypt", "NAME", "AES_default, RC4_default or SIMPLE_FAST_RC4_default."),
            option("--key-file", "FILE", "The bytes of the key: 32 for AES, and 16 for RC4."),
            switch("--builtin-key", "Encrypt with MegEngine's key, which is public."),
            switch("--bare", "Only encrypt: whoever loads the file must name the cipher."),
            switch("--compressed", "The dump's weights are compressed."),
            WRITER,
            TUNING,
            SHAPE_RANGE,
            LABELS,
            PICTURE_INPUT,
            *PICTURES,
            JSON,
        ],
    ),
}

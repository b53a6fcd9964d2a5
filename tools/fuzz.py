"""Feed `vx.load` damaged models, run those that load, and keep one model for each kind of fault.

Run it from the root as `python -m tools.fuzz tflite`. `--atheris` needs `pip install atheris`.
"""

import argparse
import contextlib
import os
import random
import sys
import tempfile
import time
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("format", choices=["tflite", "onnx", "paddle", "nbg"])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=random.randrange(2**31))
    parser.add_argument("--atheris", action="store_true", help="let coverage guide the changes")
    parser.add_argument("--keep", type=Path, default=Path("build/faults"), metavar="FOLDER")
    arguments = parser.parse_args()

    instrumented = contextlib.nullcontext()
    if arguments.atheris:
        import atheris

        instrumented = atheris.instrument_imports(include=["vx"])
    with instrumented:
        import vx._formats.onnx.convert
        import vx._formats.paddle.open
        import vx._formats.tflite.reader  # noqa: F401
    from tests.formats.fuzz.formats import damaged, seeds
    from tests.formats.fuzz.trial import Campaign

    models = seeds(arguments.format, thorough=True)
    rng, deadline = random.Random(arguments.seed), time.monotonic() + arguments.seconds
    scratch = tempfile.TemporaryDirectory()
    campaign = Campaign(Path(scratch.name))

    def attempt(files):
        campaign.attempt(files)
        if time.monotonic() > deadline:
            report(campaign, arguments.keep)
            scratch.cleanup()
            os._exit(bool(campaign.faults))  # libFuzzer never returns

    if arguments.atheris:
        follow_coverage(models, attempt, campaign.folder / "corpus", arguments.seed)
    while True:
        attempt(damaged(rng, rng.choice(models)))


def follow_coverage(models, attempt, corpus, seed):
    """An input is two bytes that choose a model, then the new contents of its first file."""
    import atheris

    from tests.formats.fuzz.formats import damaged

    def unpack(data):
        files = models[int.from_bytes(data[:2]) % len(models)]
        return files | {next(iter(files)): data[2:]}

    def mutate(data, most, seed):
        if seed % 2:
            return atheris.Mutate(data, most)
        return (data[:2] + next(iter(damaged(random.Random(seed), unpack(data)).values())))[:most]

    corpus.mkdir()
    for index, files in enumerate(models):
        (corpus / str(index)).write_bytes(index.to_bytes(2) + next(iter(files.values())))
    options = [sys.argv[0], str(corpus), f"-seed={seed}", "-verbosity=0", "-rss_limit_mb=0"]
    atheris.Setup(options, lambda data: attempt(unpack(data)), custom_mutator=mutate)
    atheris.Fuzz()


def report(campaign, keep):
    for signature, (traceback, files) in campaign.faults.items():
        (keep / signature).mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            (keep / signature / name).write_bytes(data)
        print(f"{keep / signature}\n{traceback}")
    print(f"{campaign.outcomes.total()} models: {dict(campaign.outcomes)}", flush=True)


if __name__ == "__main__":
    main()

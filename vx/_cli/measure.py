"""`vx measure`: hold a board's driver against the simulator."""

import argparse
import json
from collections import Counter
from pathlib import Path

from vx._backend import DRIVER
from vx._cli.common import (
    Commands,
    add_command,
    add_host_option,
    check_output,
    context_of,
    print_json,
)
from vx._core.files import atomic_write
from vx._core.text import printable


def register(commands: Commands) -> None:
    parser = add_command(commands, "measure", measure)
    add_host_option(parser)
    parser.add_argument("--target", help="the chip to expect, or to emulate")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("vx-measure.json"), help="default: %(default)s"
    )
    parser.add_argument("--full", action="store_true", help="run every probe, not 3 of each family")
    parser.add_argument(
        "--only", nargs="+", default=(), metavar="NAME", help="families of probes, or workarounds"
    )


def measure(arguments: argparse.Namespace) -> int:
    """Find where a driver differs from the simulator, and which workarounds it needs."""
    from vx._measure import report as measuring

    check_output(arguments.output, [])
    report = measuring.measure(context_of(arguments, DRIVER), arguments.only, arguments.full)
    with atomic_write(arguments.output) as file:
        file.write(json.dumps(report, indent=2).encode())
    if arguments.json:
        print_json(report)
        return 0 if report["passed"] else 1
    surprises = [found for found in report["differences"] if not found["is_expected"]]
    for found in surprises:
        detail = found.get("error") or "{differing} of {of} differ, by up to {most:g}".format(
            **found
        )
        print(printable(f"{found['probe']}: {detail.splitlines()[0]}"))
    for name, found in report["workarounds"].items():
        if found["status"] in ("not enough", "missing"):
            print(printable(f"{name} is {found['status']}: {found['detail']}"))
    statuses = Counter(found["status"] for found in report["workarounds"].values())
    print(
        f"{report['target']} on the {report['driver']['on']}: {len(report['differences'])} of "
        f"{report['probes']} probes differ, {len(surprises)} of them against vx's claims.",
        f"Workarounds: {', '.join(f'{n} {s}' for s, n in statuses.items()) or 'none tried'}.",
        f"{printable(str(arguments.output))} has the details, to attach to a bug report.",
        sep="\n",
    )
    return 0 if report["passed"] else 1

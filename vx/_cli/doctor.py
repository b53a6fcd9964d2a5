"""`vx doctor`: say what works on this machine, and how to fix what does not."""

import argparse
from dataclasses import asdict
from pathlib import Path

import vx
from vx._backend import BACKENDS, DRIVER, load_backend
from vx._cli.common import Commands, add_command, add_host_option, context_of, print_json
from vx._core.text import printable


def register(commands: Commands) -> None:
    parser = add_command(commands, "doctor", doctor)
    parser.add_argument(
        "--backend", choices=BACKENDS, help="the one that must work; default: $VX_BACKEND, then sim"
    )
    parser.add_argument("--target", help="the chip to expect, or to emulate")
    parser.add_argument("--model", type=Path, help="also hold this model against the simulator")
    add_host_option(parser)


def doctor(arguments: argparse.Namespace) -> int:
    """Check the simulator, the NPU's device and the vendor's driver."""
    from vx._doctor import examine

    needs_npu = load_backend(
        vx.Context(arguments.backend, host=arguments.host).backend
    ).CAPABILITIES.finds_chip
    findings = []
    for finding in examine(context_of(arguments, DRIVER), needs_npu, arguments.model):
        findings.append(finding)
        if not arguments.json:
            detail = f"\n{'':21}".join(map(printable, finding.detail.split("\n")))
            print(f"{finding.status:5} {printable(finding.check):14} {detail}", flush=True)
    healthy = all(finding.status != "fail" for finding in findings)
    if arguments.json:
        print_json({"ok": healthy, "checks": [asdict(finding) for finding in findings]})
    return 0 if healthy else 1

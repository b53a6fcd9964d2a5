"""Write the table of workarounds in docs/limits.md, or try their examples on the driver.

python -m tools.workarounds
python -m tools.workarounds --try imx8mp t527 [--only ID ...]
"""

import argparse
import re

import vx
from tests.support.paths import ROOT
from vx._measure.faults import find_fault
from vx._npu.chips import TARGETS
from vx._passes.workarounds import all_workarounds

PAGE = ROOT / "docs" / "limits.md"


def row(entry):
    chips = ", ".join(entry.chips or ["all"])
    fault = entry.fault.removeprefix("The driver ")
    return f"| `{entry.id}` | {chips} | {fault[:1].upper()}{fault[1:]} | {entry.remedy} |\n"


def with_table(page):
    rows = "".join(map(row, all_workarounds()))
    table = re.compile(r"(\| Id \| Chips .*\n\|[-|]+\n)(?:\|.*\n)*")
    return table.sub(lambda found: found[1] + rows, page)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--try", dest="chips", nargs="+", choices=TARGETS, default=[])
    parser.add_argument("--only", nargs="+", metavar="ID")
    arguments = parser.parse_args()
    if not arguments.chips:
        PAGE.write_text(with_table(PAGE.read_text("utf-8")), "utf-8")
    for chip in arguments.chips:
        for entry in all_workarounds():
            if not arguments.only or entry.id in arguments.only:
                off, on = (
                    find_fault(entry, vx.Context("driver", chip), disabled)
                    for disabled in (True, False)
                )
                print(f"{chip} {entry.id}: off: {off or 'right'}; on: {on or 'right'}", flush=True)


if __name__ == "__main__":
    main()

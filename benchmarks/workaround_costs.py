"""List the workarounds that cost the most of a model's estimated time.

python -m benchmarks.workaround_costs MODEL... [--targets imx8mp a733]
"""

import argparse
import contextlib
from pathlib import Path

import vx


def inspect(path, target, *disabled):
    """On the simulator, some workarounds cannot be switched off."""
    context = vx.Context("driver", target, disable_workarounds=disabled)
    return vx.inspect(vx.load(path, context=context))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--targets", nargs="+", default=["imx8mp"])
    arguments, dearest = parser.parse_args(), {}
    for target in arguments.targets:
        for path in arguments.models:
            report = inspect(path, target)
            for name in {each["id"] for each in report["workarounds"]}:
                with contextlib.suppress(vx.UnsupportedError):  # nothing runs without it
                    cost = report["estimated_ms"] - inspect(path, target, name)["estimated_ms"]
                    row = cost, report["estimated_ms"], path.stem, target
                    dearest[name] = max(dearest.get(name, row), row)
    for name, (cost, whole, model, target) in sorted(dearest.items(), key=lambda e: -e[1][0])[:10]:
        print(f"| `{name}` | `{model}`, {target} | {cost:.2f} | {whole:.1f} |")


if __name__ == "__main__":
    main()

"""Note which types older versions of ovxlib lack: python -m tools.older_types SOURCE_FOLDER...

Each folder holds one version's public source, from TIM-VX or NXP's nn-imx. Each op there has a
table of the types that it takes. This writes ffi/older_types.json: for each combination that
the newest takes, the last version whose table has no such row.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

TABLE = Path(__file__).resolve().parents[1] / "ffi" / "older_types.json"
DATATYPES = {
    **{f"D_F{bits}": f"float{bits}" for bits in (16, 32)},
    **{f"D_I{bits}": f"int{bits}" for bits in (8, 16, 32)},
    "D_U8": "uint8",
    "D_BOOL8": "bool",
}
FORMS = {"Q_ASYM": ":asymmetric", "Q_SYM": ":asymmetric", "Q_DFP": ":fixed_point"}
FORMS |= {"": "", "Q_SYM_PC": ":per_channel"}


def version_of(folder):
    text = next(folder.rglob("vsi_nn_version.h")).read_text()
    return tuple(map(int, re.findall(r"define VSI_NN_VERSION_(?:MAJOR|MINOR|PATCH) +(\d+)", text)))


def type_name(cell):
    datatype, _, form = "".join(cell.split()).partition("|")
    return DATATYPES[datatype] + FORMS[form] if datatype in DATATYPES and form in FORMS else None


def read_tables(folder):
    """By kind, the types of the first two inputs and the first output."""
    tables = defaultdict(set)
    for path in folder.rglob("vsi_nn_op_*.c"):
        pattern = r"BEGIN_IO_TYPE_DECL\((\w+), *(\d+), *\d+\)(.*?)END_IO_TYPE_DECL"
        for kind, count, body in re.findall(pattern, path.read_text("latin-1"), re.DOTALL):
            for row in re.findall(r"IO_TYPE\((\s*D_[^)]*)\)", body):
                cells = [type_name(cell) for cell in row.split(",")]
                kept = [*cells[: min(int(count), 2)], *cells[int(count) :][:1]]
                if None not in kept:
                    tables[kind].add(" ".join(kept))
    return tables


def main():
    *older, (_, newest) = sorted((version_of(p), read_tables(p)) for p in map(Path, sys.argv[1:]))
    lacking = defaultdict(dict)
    for version, tables in older:
        for kind in tables.keys() & newest.keys():
            if len({len(row.split()) for row in tables[kind] | newest[kind]}) == 1:
                rows = newest[kind] - tables[kind]
                lacking[kind] |= dict.fromkeys(rows, ".".join(map(str, version)))
    TABLE.write_text(json.dumps(lacking, indent=0, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()

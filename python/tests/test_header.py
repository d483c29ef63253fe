"""The package's declarations, against ferry.h."""

import ctypes
import re
import subprocess
from pathlib import Path

from ferry import _errors, _library, _types

HEADER = Path(__file__).parents[2] / "capi/ferry.h"
STRUCTS = {"array": "CArray", "options": "COptions", "plan_options": "CPlanOptions", "block": "CBlock"}
STRUCTS |= {"halo": "CHalo", "field": "CField", "message": "CMessage"}
ERRORS = "Invalid Closed Mismatch Managed No_Memory No_GPU Route Aborted Timeout Unsupported"


def test_structs_and_enums():
    facts = {f"FERRY_{name}": getattr(_types, name) for name in ("MAX_AXES", "DST", "SRC", "READ_ONLY", "STRIDED", "BYTE")}
    for prefix, names in {"": _types.OPS, "DEVICE_": _types.DEVICES, "ROUTE_": _types.ROUTES, "SEND_": _types.SEND_TYPES}.items():
        facts |= {f"FERRY_{prefix}{name.upper()}": number for number, name in enumerate(names)}
    facts["FERRY_DEVICE_GPU0"] = len(_types.DEVICES)
    facts |= {f"FERRY_{f'{t[0]}_LOC' if t.names else t}".upper(): code for t, code in _types.TYPES.items()}
    facts |= {f"FERRY_ERR_{name.upper()}": code for name, code in zip(ERRORS.split(), _errors.BY_CODE, strict=True)}
    for name, twin in STRUCTS.items():
        struct = getattr(_types, twin)
        facts[f"sizeof(ferry_{name})"] = ctypes.sizeof(struct)
        facts |= {f"offsetof(ferry_{name}, {member})": getattr(struct, member).offset for member, _ in struct._fields_}
    program = "".join(f'_Static_assert({left} == {right}, "{left}");\n' for left, right in facts.items())
    command = ["cc", "-fsyntax-only", "-include", HEADER, "-xc", "-"]
    done = subprocess.run(command, input=program, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_signatures():
    def kind(parameter):
        return (
            {"int": ctypes.c_int, "int64_t": ctypes.c_int64}.get(parameter.rsplit(maxsplit=1)[0]) if is_plain(parameter) else None
        )

    def is_plain(parameter):
        return not re.search(r"[*\[]", parameter)

    declared = dict(re.findall(r"^int ferry_(\w+)\((.*?)\);", HEADER.read_text(), re.DOTALL | re.MULTILINE))
    bound = {name: parameters for names, parameters in _library.SIGNATURES.items() for name in names.split()}
    assert set(declared) - set(bound) == {"error_rank", "run", "bind", "make_task"}  # the last three take one field
    for name, parameters in bound.items():
        expected = [] if declared[name] == "void" else [kind(parameter.strip()) for parameter in declared[name].split(",")]
        assert [p if p in (ctypes.c_int, ctypes.c_int64) else None for p in parameters] == expected, name

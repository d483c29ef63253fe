"""Loads libferry.so. Its functions release the GIL, and raise an exception in place of returning a code."""

import ctypes
import threading
from collections.abc import Generator
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

from ._errors import BY_CODE, Error
from ._types import CArray, CBlock, CField, CHalo, CMessage, COptions, CPlanOptions

lib = ctypes.CDLL(str(Path(__file__).with_name("libferry.so.1")))

_handle, _made, _int_out, _int64s = c_void_p, POINTER(c_void_p), POINTER(c_int), POINTER(c_int64)
_array, _fields, _block = POINTER(CArray), POINTER(CField), POINTER(CBlock)
_new_plan = (POINTER(CPlanOptions), _made)

# The functions that return a code, less the prefix of their names, by their parameters.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "finalize": (),
    "close barrier sync request_wait exchange_run exchange_start exchange_wait": (_handle,),
    "task_enqueue task_enqueue_start task_enqueue_wait task_status": (_handle,),
    "in_use comm_rank comm_size comm_gpu request_test exchange_test": (_handle, _int_out),
    "set_interrupt set_stream": (c_void_p, c_void_p),
    "describe": (_handle, POINTER(c_char_p)),
    "refuse": (_handle, c_char_p),
    "comm_world": (POINTER(COptions), _made),
    "comm_from_mpi": (c_int, POINTER(COptions), _made),
    "comm_split": (_handle, c_int, c_int, _made),
    "allreduce reduce_scatter scan exscan": (_handle, _array, _array, c_int),
    "allreduce_start allreduce_task": (_handle, _array, _array, c_int, _made),
    "reduce": (_handle, _array, _array, c_int, c_int),
    "bcast": (_handle, _array, c_int),
    "allgather": (_handle, _array, _array),
    "number": (_handle, _array, _array, _int64s, _array, c_int64),
    "plan_from_sends plan_from_counts plan_from_shared plan_by_weight plan_by_key": (_handle, _array, *_new_plan),
    "plan_from_ids plan_from_keys plan_by_splitter": (_handle, _array, _array, *_new_plan),
    "plan_from_recvs plan_from_edges": (_handle, c_int64, _array, _array, *_new_plan),
    "plan_even": (_handle, c_int64, *_new_plan),
    "plan_by_count": (_handle, c_int64, c_int64, *_new_plan),
    "plan_by_index": (_handle, c_int64, _array, *_new_plan),
    "plan_reverse plan_spread": (_handle, _made),
    "plan_then": (_handle, _handle, _made),
    "plan_restrict": (_handle, c_int, _array, _made),
    "plan_expand": (_handle, _array, _array, _made),
    "plan_shape": (_handle, c_int, _int_out, _int64s),
    "plan_degrees plan_keys": (_handle, _array),
    "layout_create": (c_int, _int64s, _int64s, _int64s, _int64s, c_int, _made),
    "layout_staggered layout_coarsened": (_handle, _int64s, _made),
    "layout_shape": (_handle, _int_out, _int64s, _int64s),
    "layout_block": (_handle, c_int, _block),
    "plan_halo": (_handle, _handle, POINTER(CHalo), *_new_plan),
    "plan_transpose plan_patch_copy": (_handle, _handle, _handle, *_new_plan),
    "plan_transpose_blocks": (_handle, _block, _block, *_new_plan),
    "patches_create": (c_int, _int64s, _int64s, _int64s, c_int64, _int64s, _int64s, _int64s, _made),
    "patches_offsets": (_handle, c_int, _int64s, _int64s),
    "plan_patch_fill plan_patch_shared": (_handle, _handle, *_new_plan),
    "run_fields": (_handle, _fields, c_int),
    "start_fields bind_fields make_task_fields": (_handle, _fields, c_int, _made),
    "exchange_messages": (_handle, c_int, _int_out),
    "exchange_message": (_handle, c_int, c_int, POINTER(CMessage)),
}

# What signal handlers have raised during the main thread's present wait.
_raised: list[BaseException] = []


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _check(code: int, function: Any, _arguments: Any) -> None:
    if _raised and _on_main_thread():
        raise _raised.pop(0)
    if code:
        message = lib.ferry_error_message().decode(errors="replace")
        error = BY_CODE.get(code, Error)(message.removeprefix(f"{function.__name__}: "))
        rank = lib.ferry_error_rank()
        error.rank = rank if rank >= 0 else None
        raise error


def _declare() -> None:
    lib.ferry_error_message.restype = c_char_p
    lib.ferry_abort.argtypes = (c_char_p,)
    for names, parameters in SIGNATURES.items():
        for name in names.split():
            function = getattr(lib, f"ferry_{name}")
            function.argtypes = parameters
            function.errcheck = _check


def _polls() -> Generator[int, None, None]:
    """Run Python's signal handlers at each step, and yield whether one has raised an exception.

    A function would not do: Python runs the handlers as it enters one, before any `try`, and ctypes drops the exception.
    """
    while True:
        try:
            while True:
                yield len(_raised)
                ctypes.pythonapi.PyErr_CheckSignals()
        except GeneratorExit:
            return
        except BaseException as error:
            _raised.append(error)


_polling = _polls()
next(_polling)
_poll = ctypes.CFUNCTYPE(c_int, c_void_p)(_polling.send)


def heed_signals() -> None:
    """Let signal handlers end this thread's waits, if it is the one that runs them."""
    if _on_main_thread():
        lib.ferry_set_interrupt(_poll, None)


def ask(function: Any, *arguments: Any) -> int:
    """Return the int that a function stores through its last parameter."""
    answer = c_int()
    function(*arguments, answer)
    return answer.value


_declare()
heed_signals()

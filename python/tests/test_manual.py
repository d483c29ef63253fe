"""Runs the snippets of the manual."""

import re
from pathlib import Path

import libraries
import pytest


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", (Path(__file__).parents[2] / page).read_text(), re.DOTALL | re.MULTILINE)


def run(*programs):
    names = {}
    for program in programs:
        exec(program, names)
    names["comm"].barrier()
    return names


def test_the_front_page(comm):
    assert run(*snippets("README.md"))["x"][1] == 10 * ((comm.rank + 1) % comm.size)


@pytest.mark.parametrize("library", ["numpy", "torch_cuda"])
def test_the_page_and_its_capture(comm, library):
    on_gpu = libraries.load(library, comm).on_gpu
    on_host, with_graph = snippets("docs/python.md")
    names = run(on_host, with_graph) if on_gpu else run(on_host)
    assert names["u"][0, 1, 1] == (1024 if on_gpu else 1)

"""The public names, as tab completion, a type checker and `help` see them."""

import doctest
import inspect
import sys
from pathlib import Path

import pytest

import coverslip
import coverslip.methods
from coverslip.contract.method import Method
from coverslip.contract.outcome import Outcome
from coverslip.contract.predictor import Predictor
from coverslip.contract.task import Task
from support.projects import shell


@pytest.mark.parametrize("package", [coverslip, coverslip.methods])
def test_every_public_name_loads_and_completes(package):
    assert dir(package) == sorted(package.__all__)
    assert all(getattr(package, name) for name in package.__all__)
    assert not hasattr(package, "nothing")


def test_importing_the_package_or_a_method_loads_no_large_library(tmp_path):
    script = (
        "import sys; from coverslip.methods.catalogue import *; list(map(find_method, BUILT_IN));"
        " print(*sys.modules)"
    )
    assert not {"numpy", "pandas", "torch", "mlflow"} & set(
        shell(tmp_path, sys.executable, "-c", script).split()
    )


@pytest.mark.parametrize("name", coverslip.__all__)
def test_a_public_docstring_names_each_argument_and_its_example_holds(name):
    thing = getattr(coverslip, name)
    text = inspect.getdoc(thing)
    if inspect.isfunction(thing):
        text += inspect.getdoc(coverslip.Model.predict) if name == "predict" else ""
        assert "Example:" in text
        assert not [each for each in inspect.signature(thing).parameters if f"{each}:" not in text]
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(thing, name, globs={name: thing}):
        assert not runner.run(test).failed


@pytest.mark.parametrize("base", [Method, Predictor, Task, Outcome])
def test_the_architecture_page_names_every_member_of_the_contract(base):
    page = (Path(__file__).parents[1] / "docs/architecture.md").read_text()
    members = {*base.__annotations__, *(n for n, v in vars(base).items() if inspect.isfunction(v))}
    assert not [name for name in members if name[0] != "_" and f"`{name}" not in page]
    assert "Example:" in base.__doc__

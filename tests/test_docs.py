import re
import shlex
from pathlib import Path
from typing import get_args

import pytest
import typer

from coverslip.cli.main import app
from coverslip.core.settings import Settings, parse_yaml
from coverslip.inference.patient_table import PatientTableFile
from coverslip.methods.catalogue import BUILT_IN, find_method
from coverslip.mlops.gate.policy import Policy
from coverslip.pipeline.commands.external_validation import CohortFile
from coverslip.pipeline.commands.prognosis import PrognosisFile
from coverslip.pipeline.study import Shared, StudyFile, parse_study

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]}
TEXT = "\n".join(PAGES.values())


def keys_of(kind):
    """Those of some settings, and of every section within them."""
    inner = [
        t
        for field in kind.model_fields.values()
        for t in (field.annotation, *get_args(field.annotation))
    ]
    sections = [
        t for t in inner if isinstance(t, type) and not get_args(t) and issubclass(t, Settings)
    ]
    return set(kind.model_fields).union(*map(keys_of, sections))


def test_every_setting_is_documented():
    methods = list(map(find_method, BUILT_IN))
    kinds = [PatientTableFile, StudyFile, Policy, CohortFile, PrognosisFile]
    kinds += [kind for method in methods for kind in (method.settings_type, method.outcome_type)]
    keys = set().union(*map(keys_of, kinds))
    assert not {key for key in keys if not re.search(rf"[`.]{key}[`:]|^{key}:", TEXT, re.MULTILINE)}


@pytest.mark.parametrize(
    "block", sorted(re.findall(r"```yaml\n(.*?)```", TEXT, re.DOTALL)), ids=len
)
def test_each_yaml_example_is_valid(block):
    given = parse_yaml(block.encode(), "docs")
    if "method" in given:
        assert parse_study("s", given, {}, "docs").method.name == given["method"]
    elif "encoder" in given:
        assert Shared.parse(given, "docs").encoder.model_fields_set == set(given["encoder"])
    else:
        assert (
            PrognosisFile if "marker" in given else CohortFile if "cohort" in given else Policy
        ).parse(given, "docs").model_fields_set == set(given)


def test_each_command_in_the_docs_parses():
    commands = typer.main.get_command(app).commands
    lines = re.findall(r"^coverslip (.*)", TEXT, re.MULTILINE)
    assert len(lines) > 10
    for name, *arguments in map(shlex.split, lines):
        assert commands[name].make_context(name, arguments).command.name == name


def test_every_command_and_option_is_in_the_reference():
    rows = {
        m[1]: m[0] for m in re.finditer(r"^\| `(\w+).*", PAGES[ROOT / "docs/commands.md"], re.M)
    }
    commands = {n: c for n, c in typer.main.get_command(app).commands.items() if not c.hidden}
    assert set(rows) == set(commands)
    for name, command in commands.items():
        options = {o for each in command.params for o in each.opts if o.startswith("--")}
        assert set(re.findall(r"--[\w-]+", rows[name])) == options - {"--version"}, name


def test_links_lead_somewhere():
    for path, text in PAGES.items():
        for target in re.findall(r"\]\(([^)#]+)", text):
            assert (path.parent / target).exists(), (path.name, target)

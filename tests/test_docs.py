import re
import shlex
from pathlib import Path

import pytest
import typer

from coverslip.cli.main import app
from coverslip.cohort.outcomes import ClassOutcome
from coverslip.cohort.settings import CohortSettings, SplitSettings
from coverslip.core.settings import parse_yaml
from coverslip.features.recipe import EncoderSettings
from coverslip.methods.catalogue import BUILT_IN, find_method
from coverslip.mlops.policy import Policy
from coverslip.pipeline.external import CohortFile
from coverslip.pipeline.study import StudyFile, TuneSettings, parse_study
from coverslip.slides.settings import Tiling

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
TEXT = "\n".join(PAGES.values())


def test_every_setting_is_documented():
    kinds = [
        StudyFile,
        CohortSettings,
        ClassOutcome,
        SplitSettings,
        TuneSettings,
        Tiling,
        EncoderSettings,
        Policy,
    ]
    kinds += [find_method(name).settings_type for name in BUILT_IN]
    keys = {key for kind in kinds for key in kind.model_fields}
    assert not {key for key in keys if not re.search(rf"`{key}`|^{key}:", TEXT, re.MULTILINE)}


@pytest.mark.parametrize(
    "block", sorted(re.findall(r"```yaml\n(.*?)```", TEXT, re.DOTALL)), ids=len
)
def test_each_yaml_example_is_valid(block):
    given = parse_yaml(block.encode(), "docs")
    if "method" in given:
        assert parse_study("s", given, {}, "docs").method.name == given["method"]
    else:
        assert (CohortFile if "cohort" in given else Policy).parse(
            given, "docs"
        ).model_fields_set == set(given)


def test_each_command_in_the_docs_parses():
    commands = typer.main.get_command(app).commands
    lines = re.findall(r"^coverslip (.*)", TEXT, re.MULTILINE)
    assert len(lines) > 10
    for name, *arguments in map(shlex.split, lines):
        assert commands[name].make_context(name, arguments).command.name == name


def test_links_lead_somewhere():
    for path, text in PAGES.items():
        for target in re.findall(r"\]\(([^)#]+)", text):
            assert (path.parent / target).exists(), (path.name, target)

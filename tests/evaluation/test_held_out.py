from dataclasses import replace

import numpy as np
import pytest

import coverslip
from coverslip.evaluation.held_out import held_out
from coverslip.methods.nodal_burden.finder import NodeFinder
from coverslip.pipeline.data.loading import load_data
from coverslip.slides.source import SlideError
from support.projects import model_of


def test_an_unreadable_held_out_slide_leaves_its_patient_unstaged(trained, monkeypatch):
    model = model_of(project := trained("nodal-burden"))
    data = load_data(project, project.study("s"))[1]
    bad = model.split_of(data).folds["test"].held_out[0]
    find = NodeFinder.find

    def failing(self, slide):
        if slide.id == bad:
            raise SlideError("damaged")
        return find(self, slide)

    monkeypatch.setattr(NodeFinder, "find", failing)
    table = held_out(model, data)
    assert table["patient"][table["score"].isna()].tolist() == [bad]
    assert model.task.metrics(table)["evaluable"](np.ones((1, len(table))))[0] < 1


def test_another_cohorts_omics_match_in_any_case_and_must_be_there(blended):
    project, model = blended
    data = load_data(project, project.study("s"))[1]
    shouted = replace(data, omics=data.omics.rename(columns=str.upper))
    assert held_out(model, shouted)["score"].tolist() == held_out(model, data)["score"].tolist()
    for omics, words in ((data.omics.iloc[:, :1], "lacks 7 of"), (None, "reads omics")):
        with pytest.raises(coverslip.CoverslipError, match=words):
            held_out(model, replace(data, omics=omics))

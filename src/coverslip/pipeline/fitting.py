"""A study's fitter, with its cache of parts."""

from coverslip.core.hashing import digest
from coverslip.core.settings import flattened
from coverslip.methods.parts import Fitter
from coverslip.pipeline.code import code_digest
from coverslip.pipeline.inventory import named_weights
from coverslip.pipeline.project import Project
from coverslip.pipeline.reuse import loans
from coverslip.pipeline.study import Study


def fitter_of(project: Project, study: Study) -> Fitter:
    """Its parts are fitted again when the method's code or starting weights change."""
    code = code_digest([type(study.method).__module__], drawing=False)
    version = digest([code, named_weights(project, flattened(study.model.plain()).values())])
    given = {name: loan.part for name, loan in loans(project, study).items()}
    return Fitter(study.method, study.file.seed, project.store("parts"), version, given)

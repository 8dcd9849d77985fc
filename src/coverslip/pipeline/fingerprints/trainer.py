"""A study's fitter, with its cache of parts."""

from coverslip.core.hashing import digest
from coverslip.core.settings import flattened
from coverslip.pipeline.fingerprints.code import code_digest
from coverslip.pipeline.fingerprints.inventory import named_weights
from coverslip.pipeline.project import Project
from coverslip.pipeline.reuse import reused_parts
from coverslip.pipeline.study import Study
from coverslip.training.trainer import Trainer


def trainer_of(project: Project, study: Study) -> Trainer:
    """Its parts are fitted again when the method's code or starting weights change."""
    code = code_digest([type(study.method).__module__], drawing=False)
    version = digest(
        [code, named_weights(project, flattened(study.model_settings.to_json()).values())]
    )
    given = {name: each.part for name, each in reused_parts(project, study).items()}
    return Trainer(study.method, study.config.seed, project.store("parts"), version, given)

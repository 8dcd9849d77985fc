from coverslip.pipeline.versioning.templates import template_files
from support.projects import CHECKOUT


def test_the_checkout_and_new_projects_share_their_files():
    files = template_files("project") | template_files("demo")
    own = {".gitignore", "data.dvc", "data/README.txt", "pipelines/example.yaml"}
    for name, source in files.items():
        assert str(name) in own or (CHECKOUT / name).read_text() == source.read_text(), name

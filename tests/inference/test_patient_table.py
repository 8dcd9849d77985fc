import json

import pandas as pd

import coverslip
from coverslip.training.manifest import IdColumns


def test_new_omics_may_have_their_genes_in_rows(blended, tmp_path):
    project, model = blended
    table = pd.read_csv(project.root / "data/table.csv")[:3]
    table.to_csv(tmp_path / "usual.csv", index=False)
    table[["patient", "age"]].to_excel(tmp_path / "people.xlsx", index=False)
    genes = table.set_index(table["patient"] + "-01").filter(like="_rna").T
    genes.rename(lambda name: name.removesuffix("_rna")).to_csv(
        tmp_path / "rna.csv", index_label="gene"
    )
    join = {"table": str(tmp_path / "rna.csv"), "genes": "gene", "suffix": "_rna"}
    tables = {
        "table": str(tmp_path / "people.xlsx"),
        "join": [join | {"patient_from_sample": "(.*)-01"}],
    }
    (tmp_path / "turned.yaml").write_text(json.dumps(tables))
    usual, turned = (
        coverslip.predict(model, [], tmp_path / name[0], table=tmp_path / name)
        for name in ("usual.csv", "turned.yaml")
    )
    assert turned["based_on"].tolist() == ["omics and clinical"] * 3
    assert turned.equals(usual)


def test_a_new_table_may_call_its_ids_patient(blended, tmp_path):
    model = coverslip.Model(blended[1].folder)
    named = IdColumns(patient="barcode", slide="file")
    model.manifest = model.manifest.model_copy(update={"id_columns": named})
    scored = coverslip.predict(model, [], tmp_path, table=blended[0].root / "data/table.csv")
    assert scored["score"].count() == 90

import numpy as np

import coverslip
from coverslip.demo.pyramid import write_pyramid
from support import studies
from support.projects import model_of


def test_a_slide_with_few_cells_is_not_evaluable_and_says_how_many(trained, tmp_path):
    write_pyramid(tmp_path / "few.tiff", studies.dots(5, size=(64, 96))[0], 1.0, (1,))
    (row,) = coverslip.predict(
        model_of(trained("pdl1-tps")), tmp_path / "few.tiff", tmp_path / "out"
    ).itertuples()
    assert (row.status, np.isnan(row.score)) == ("not evaluable", True)
    assert f"{row.tumour_cells} tumour cells, under 20" in row.reason

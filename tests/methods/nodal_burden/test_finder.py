import shapely

from coverslip.pipeline.data.loading import load_data
from support.projects import model_of


def test_the_screen_loses_no_deposit(trained):
    model = model_of(project := trained("nodal-burden"))
    finder = model.predictor().finder
    data = load_data(project, project.study("s"))[1]
    for slide in map(data.slide_input, data.slides[:4]):
        screened = finder.find(slide).tumour.values[0]
        everywhere = finder.tumour.run(slide, slide.plan.coords, slide.plan.size0)
        middles = everywhere.corners(everywhere.values[0] > 0.5) + everywhere.step / 2
        inside = shapely.contains_xy(shapely.union_all(finder.nodes(slide)), *middles.T)
        assert (screened[everywhere.values[0] > 0.5][inside] > 0.5).all()

from coverslip.core.threads import LostWork
from coverslip.features.store import SlideJob, each_slide
from coverslip.slides.discovery import SlideFile


def test_slides_start_largest_first_and_one_that_keeps_killing_its_worker_fails_alone(tmp_path):
    jobs = [SlideJob(SlideFile(str(n), tmp_path / f"{n}.svs"), "", tiles=n) for n in (2, 9, 5)]
    started = []

    def executor(work, items):
        started.extend(job.tiles for job in items)
        return [(k, LostWork("it died") if job.tiles == 9 else job) for k, job in enumerate(items)][
            ::-1
        ]

    assert [job.message for job in each_slide(None, jobs, "", executor)] == [
        "",
        "9.svs: it died.",
        "",
    ]
    assert started == [9, 5, 2]

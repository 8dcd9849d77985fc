# Simulated slides. Every one has benign glands and lymphocytes, and some have nests of tumour.
method: slide-label
intended_use: Shows Coverslip at work on simulated slides.
cohort:
  table: data/demo/clinical.csv
  patient: patient
  slide: slide
  site: hospital
  clinical: [age]
  subgroups: [sex]
  slides: data/demo/slides
  simulated: true
outcome:
  column: diagnosis
  classes: [benign, tumour]
# Small tiles and a short search, so that this takes minutes on a laptop.
tiling: {mpp: 1.0, tile_px: 128}
encoder: {input_px: 128}
split: {folds: 3, test_fraction: 0.3}
tune: {trials: 3}
model: {batch_size: 8, epochs: 25, members: 3}

# Simulated IHC. Cells are marked on North's slides; West stains with another assay.
method: pdl1-tps
intended_use: Shows PD-L1 scoring on simulated slides.
cohort:
  table: data/pdl1/clinical.csv
  patient: patient
  site: hospital
  subgroups: [assay, histology, sampling]
  slides: data/pdl1/slides
  simulated: true
annotations: {folder: data/pdl1/labels}
outcome: {column: tps, combined: cps}
split: {folds: 0, test_sites: [South, West]}
# Small networks and short training, so that this takes minutes on a laptop.
model:
  detector: {backbone: mobilenetv2_100.ra_in1k, width: 32, crop_px: 96, epochs: 6, epoch_tiles: 512, learning_rate: 0.004}
  classifier: {stride: 16, epochs: 3, epoch_tiles: 256, batch_size: 8, learning_rate: 0.002}

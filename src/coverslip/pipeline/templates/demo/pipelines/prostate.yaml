# Simulated. Sheets with small holes are adverse, and crowded small glands are favourable.
method: key-features
intended_use: Shows an atlas of tissue patterns on simulated slides.
cohort:
  table: data/prostate/clinical.csv
  patient: patient
  site: hospital
  clinical: [gleason]
  slides: data/prostate/slides
  simulated: true
outcome:
  time: months
  unit: months
  event: {column: event, happened: [1], censored: [0]}
split: {folds: 0, test_fraction: 0.35}
# Small slides, few features and short training, so that this takes minutes on a laptop.
tiling: {mpp: 2.0, tile_px: 64}
model:
  zoom: 2
  features: 20
  low: {epochs: 4}
  high: {epochs: 3}

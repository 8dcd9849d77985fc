# Simulated. Risk falls with lymphocytes in the tumour, and rises with the genes G001 to G008.
method: multimodal-survival
intended_use: Shows survival from simulated slides and omics.
cohort:
  table: data/survival/clinical.csv
  patient: patient
  site: hospital
  clinical: [age]
  slides: data/survival/slides
  simulated: true
omics: {columns: ["*_rnaseq", "*_mut"]}
annotations: {folder: data/survival/cells}  # detections, for the cells in the top tiles
outcome:
  time: months
  unit: months
  event: {column: event, happened: [1], censored: [0]}
tiling: {mpp: 1.0, tile_px: 128}
encoder: {input_px: 128}
split: {folds: 3}
model: {network: fusion, members: 5, epochs: 8, batch_size: 16}

# Simulated lymph nodes, with nodes and tumour outlined on every slide.
method: nodal-burden
intended_use: Shows lymph-node staging on simulated slides.
cohort:
  table: data/nodes/clinical.csv
  patient: patient
  slide: slide
  site: hospital
  clinical: [age]
  slides: data/nodes/slides
  simulated: true
annotations: {folder: data/nodes/labels}
outcome:
  column: positive_nodes
  readings: {original: original_reading}
  survival: {time: months, unit: months, event: {column: event, happened: [1], censored: [0]}}
split: {folds: 0, test_sites: [South, West]}
# Coarse pixels, small networks and short training, so that this takes minutes on a laptop.
tiling: {mpp: 2.0, tile_px: 64}
model:
  min_nodes: 6
  nodes: {width: 8, crop_px: 128, epochs: 6, epoch_tiles: 400, learning_rate: 0.01}
  tumour: {backbone: resnet18.tv_in1k, stride: 8, epochs: 4, epoch_tiles: 2000, learning_rate: 0.001}
  screen: {backbone: resnet18.tv_in1k, stride: 8, epochs: 3, epoch_tiles: 2000}

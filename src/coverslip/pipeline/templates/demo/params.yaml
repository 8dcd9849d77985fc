# The studies that `dvc repro` runs. Each is a file pipelines/<name>.yaml.
studies: [demo, pdl1, survival, nodes, receptor, prostate]

# Settings for every study go here: tiling, encoder, split, tune and seed. For example:
# encoder: {name: resnet50-trunc, precision: fp32}
# tune: {trials: 20}

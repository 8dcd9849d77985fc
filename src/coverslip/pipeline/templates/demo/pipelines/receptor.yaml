# Simulated. Cells in single files go with ER, and high-grade nests against it.
method: receptor-status
intended_use: Shows referral and LRP on simulated slides.
cohort:
  table: data/receptor/clinical.csv
  patient: patient
  site: hospital
  slides: data/receptor/slides
  simulated: true
annotations: {folder: data/receptor/labels}  # only to sum relevance in; nothing learns from them
outcome: {column: er, classes: [Negative, Positive]}
split: {folds: 0, test_fraction: 0.35}
# Two networks and small bags, so that this takes minutes on a laptop.
model:
  members: 2
  bag_patches: 32
  epochs: 3
  svm_backbone: resnet18.tv_in1k
  tissue_types: [single files, high grade, gland]
  referral: {precision: 0.85}

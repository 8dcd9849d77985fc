label: demo policy, for simulated data only
min_patients: 30
beat_baselines: [hospital]
floors: {positive_precision: 0.7, positive_coverage: 0.3}

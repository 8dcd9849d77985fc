label: demo policy, for simulated data only
min_patients: 30
floors: {auc: 0.7}
beat_baselines: [hospital, clinical]

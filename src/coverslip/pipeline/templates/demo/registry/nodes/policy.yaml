label: demo policy, for simulated data only
min_patients: 30
beat_baselines: [hospital]

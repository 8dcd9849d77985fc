# Copy this to <name>.yaml, edit it, and add <name> to `studies` in params.yaml.
# `coverslip check <name>` then lists whatever stands in its way.
method: slide-label
cohort:
  table: data/clinical.csv   # a row per patient or per slide
  patient: patient_id
  slide: slide_id            # or patient_from_slide: "^(TCGA-..-....)"
  site: hospital
  slides: data/slides        # or an absolute path, which is never copied; or features: FOLDER
outcome:
  column: er_status
  classes: [Negative, Positive]

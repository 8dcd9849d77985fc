# The stages of every study in params.yaml. `plan` records data/ in data.dvc, and writes a
# fingerprint of each stage's settings, raw data and code. A stage runs again when that or an input
# file changes.
# Outputs that name patients are cached, so git never sees them. Only aggregates are uncached.
params:
- params.yaml
- pipelines
stages:
  plan:
    cmd: coverslip stage plan
    always_changed: true
    outs:
    - .coverslip/plan:
        cache: false
  check:
    foreach: ${studies}
    do:
      cmd: coverslip stage check ${item}
      deps:
      - .coverslip/plan/${item}/check.json
      outs:
      - work/${item}/cohort
      - work/${item}/files.json
      - work/${item}/inventory.json
      - work/${item}/checks.json
      - results/${item}/check.html
  tile:
    foreach: ${studies}
    do:
      cmd: coverslip stage tile ${item}
      deps:
      - .coverslip/plan/${item}/tile.json
      - work/${item}/files.json
      outs:
      - work/${item}/tiles
      - results/${item}/masks.html
  embed:
    foreach: ${studies}
    do:
      cmd: coverslip stage embed ${item}
      deps:
      - .coverslip/plan/${item}/embed.json
      - work/${item}/files.json
      - work/${item}/tiles
      outs:
      - work/${item}/features
  tune:
    foreach: ${studies}
    do:
      cmd: coverslip stage tune ${item}
      deps:
      - .coverslip/plan/${item}/tune.json
      - work/${item}/cohort
      - work/${item}/tiles
      - work/${item}/features
      outs:
      - work/${item}/tuning.json
      - work/${item}/tuned.json
  train:
    foreach: ${studies}
    do:
      cmd: coverslip stage train ${item}
      deps:
      - .coverslip/plan/${item}/train.json
      - work/${item}/cohort
      - work/${item}/tiles
      - work/${item}/features
      - work/${item}/tuned.json
      outs:
      - work/${item}/model
      - work/${item}/curves.json
      - work/${item}/seen.json
  evaluate:
    foreach: ${studies}
    do:
      cmd: coverslip stage evaluate ${item}
      deps:
      - .coverslip/plan/${item}/evaluate.json
      - work/${item}/cohort
      - work/${item}/model
      outs:
      - work/${item}/evaluation.json
      - work/${item}/held_out.parquet
      - results/${item}/predictions.csv
      metrics:
      - results/${item}/metrics.json:
          cache: false
      plots:
      - results/${item}/plots:
          cache: false
          x: x
          y: y
  explain:
    foreach: ${studies}
    do:
      cmd: coverslip stage explain ${item}
      deps:
      - .coverslip/plan/${item}/explain.json
      - work/${item}/model
      - work/${item}/held_out.parquet
      outs:
      - results/${item}/explanations
  report:
    foreach: ${studies}
    do:
      cmd: coverslip stage report ${item}
      deps:
      - .coverslip/plan/${item}/report.json
      - work/${item}/cohort
      - work/${item}/evaluation.json
      - work/${item}/curves.json
      - results/${item}/explanations
      outs:
      - results/${item}/report.html
      - results/${item}/figures
  register:
    foreach: ${studies}
    do:
      cmd: coverslip stage register ${item}
      deps:
      - .coverslip/plan/${item}/register.json
      - work/${item}/model
      - work/${item}/evaluation.json
      - work/${item}/tuning.json
      - work/${item}/checks.json
      - results/${item}/report.html
      outs:
      - work/${item}/registration.json
  gate:
    foreach: ${studies}
    do:
      cmd: coverslip stage gate ${item}
      deps:
      - .coverslip/plan/${item}/gate.json
      - work/${item}/registration.json
      outs:
      - results/${item}/gate.md:
          cache: false
      - results/${item}/gate.json:
          cache: false
  results:
    cmd: coverslip results
    always_changed: true

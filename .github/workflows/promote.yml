# A pull request that changes a champion is gated; its merge is gated again and moves the alias.
#
# Needs a self-hosted runner labelled `coverslip`, with Coverslip and the GitHub CLI on its PATH
# and access to the DVC remote; the variable MLFLOW_TRACKING_URI; and, if the server asks for
# them, the secrets MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.
name: promote

on:
  pull_request:
    paths: ["registry/*/champion.yaml"]
  push:
    branches: [main]
    paths: ["registry/*/champion.yaml"]

permissions:
  contents: read

concurrency:
  group: promote-${{ github.ref }}

jobs:
  gate:
    # Never for a fork: this runner can reach patient data.
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, coverslip]
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Fetch the data, into a cache that outlives the checkout
        run: dvc cache dir --local "$RUNNER_TOOL_CACHE/dvc" && dvc pull --quiet
      - name: Gate, under the base's policy
        env:
          BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
          APPLY: ${{ github.event_name == 'push' && '--apply' || '--no-apply' }}
          MLFLOW_TRACKING_URI: ${{ vars.MLFLOW_TRACKING_URI }}
          MLFLOW_TRACKING_USERNAME: ${{ secrets.MLFLOW_TRACKING_USERNAME }}
          MLFLOW_TRACKING_PASSWORD: ${{ secrets.MLFLOW_TRACKING_PASSWORD }}
        run: coverslip review --base "$BASE" "$APPLY" --out verdict.md
      - name: Post the verdict
        if: ${{ !cancelled() && github.event_name == 'pull_request' && hashFiles('verdict.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file verdict.md

# Set the repository variables AWS_ROLE_ARN, AWS_REGION and NIGHTWHEEL_PACKAGE, and point `store.url` at a bucket.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      date:
        description: The night to publish. Empty means today
        required: false

permissions:
  contents: read
  id-token: write

defaults:
  run:
    shell: bash

env:
  # Where pipx gets nightwheel: the URL of a wheel, or `git+URL` for its repository.
  NIGHTWHEEL_PACKAGE: ${{ vars.NIGHTWHEEL_PACKAGE }}

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: pipx install "${NIGHTWHEEL_PACKAGE:?set this repository variable}"
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
      - id: plan
        env:
          NIGHTLY_DATE: ${{ inputs.date }}
        run: matrix=$(nightwheel plan --format github) && echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  build:
    needs: plan
    if: ${{ fromJSON(needs.plan.outputs.matrix).include[0] }}
    name: ${{ matrix.id }}
    runs-on: ${{ matrix.runs_on }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: pipx install "${NIGHTWHEEL_PACKAGE:?set this repository variable}"
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
          # The credentials must last as long as the build. The role's maximum session duration must allow this.
          role-duration-seconds: 21600
      - env:
          JOB: ${{ matrix.id }}
          NIGHTLY_DATE: ${{ matrix.date }}
          COMMITS: ${{ matrix.commits }}
          LABELS: ${{ matrix.labels }}
        run: nightwheel publish --verbose --job "$JOB" --commit "$COMMITS" --here --label "$LABELS"

  close:
    needs: [plan, build]
    if: ${{ always() && needs.plan.result == 'success' && fromJSON(needs.plan.outputs.matrix).include[0] }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: pipx install "${NIGHTWHEEL_PACKAGE:?set this repository variable}"
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
      - env:
          NIGHTLY_DATE: ${{ fromJSON(needs.plan.outputs.matrix).include[0].date }}
        run: nightwheel publish --close

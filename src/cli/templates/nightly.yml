# `nightwheel generate workflow` wrote this file. Set these in the repository's settings:
#
# - The variable NIGHTWHEEL_INDEX: the URL of a pip index that has nightwheel's wheels. NIGHTWHEEL_VERSION may pin one.
# - The secrets AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, with `store.region` in the config; or the variables AWS_ROLE_ARN and AWS_REGION.
#   Raise that role's maximum session duration to 12 hours. The default of one hour is less than a job asks for.
# - Those of the other secrets under `&secrets` that you use.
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
  NIGHTWHEEL_CONFIG: @CONFIG@

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      date: ${{ steps.plan.outputs.date }}
@OUTPUTS@
    env:
      NIGHTLY_DATE: ${{ inputs.date }}
    steps:
      - &checkout
        uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
          # A self-hosted machine then keeps its mirrors and CACHE_DIR.
          clean: false
        env:
          # On Windows, git would give the recipes' scripts CRLF line endings.
          GIT_CONFIG_COUNT: 1
          GIT_CONFIG_KEY_0: core.autocrlf
          GIT_CONFIG_VALUE_0: "false"
      - &install
        name: Install nightwheel
        env:
          INDEX: ${{ vars.NIGHTWHEEL_INDEX }}
          VERSION: ${{ vars.NIGHTWHEEL_VERSION }}
        run: |
          pip=(python3 -m pip install)
          # Windows on Arm runs the x86-64 program too.
          if [ "$RUNNER_OS" = Windows ]; then pip=(python -m pip install --platform win_amd64); fi
          "${pip[@]}" --only-binary :all: --target "$RUNNER_TEMP/nightwheel" \
            --index-url "${INDEX:?set the repository variable NIGHTWHEEL_INDEX}" "nightwheel${VERSION:+==$VERSION}"
          echo "$RUNNER_TEMP/nightwheel/bin" >> "$GITHUB_PATH"
      - &role
        if: ${{ vars.AWS_ROLE_ARN }}
        uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
          role-duration-seconds: ${{ env.SESSION_SECONDS || 3600 }}
      - id: plan
        env: &secrets
          AWS_ACCESS_KEY_ID: ${{ env.AWS_ACCESS_KEY_ID || secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ env.AWS_SECRET_ACCESS_KEY || secrets.AWS_SECRET_ACCESS_KEY }}
@SECRETS@
        run: nightwheel --config "$NIGHTWHEEL_CONFIG" plan --format github --stages @STAGE_COUNT@ >> "$GITHUB_OUTPUT"

  # Each check, job and night test gets a machine of its own, in a stage after whatever it waits for.
  stage-1:
    needs: plan
    if: ${{ needs.plan.outputs.stage-1 }}
    name: ${{ matrix.id }}
    runs-on: ${{ matrix.runs_on }}
    timeout-minutes: ${{ matrix.timeout_minutes }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.stage-1) }}
    env: &part
      NIGHTWHEEL_PART: ${{ matrix.id }}
      NIGHTWHEEL_COMMITS: ${{ matrix.commits }}
      NIGHTWHEEL_LABELS: ${{ matrix.labels }}
      NIGHTLY_DATE: ${{ matrix.date }}
      SESSION_SECONDS: ${{ matrix.session_seconds }}
    steps: &steps
      - *checkout
      - *install
      - *role
      - env: *secrets
        run: >-
          nightwheel --config "$NIGHTWHEEL_CONFIG" publish --verbose --only "$NIGHTWHEEL_PART"
          --commit "$NIGHTWHEEL_COMMITS" --here --label "$NIGHTWHEEL_LABELS"

@LATER_STAGES@
  close:
    needs: [plan, @STAGE_NAMES@]
    if: ${{ always() && needs.plan.outputs.date }}
    runs-on: ubuntu-latest
    env:
      NIGHTLY_DATE: ${{ needs.plan.outputs.date }}
    steps:
      - *checkout
      - *install
      - *role
      - env: *secrets
        run: nightwheel --config "$NIGHTWHEEL_CONFIG" publish --close --here

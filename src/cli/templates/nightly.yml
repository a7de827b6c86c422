# `nightwheel generate workflow` wrote this file. It publishes a night on the schedule below, or when it is run by hand.
# A maintainer's comment `/preview` on a pull request publishes a preview of that.
#
# Set these in the repository's settings:
#
@SETTINGS@
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      date:
        description: The night to publish. Empty means today
        required: false
  # After this event, unlike the others, GitHub lets no job write to the repository's caches.
  issue_comment:
    types: [created]

permissions:
  contents: read

# The runs of one night go one after the other, and so do a pull request's previews. Any other comment's run does nothing.
concurrency: >-
  ${{ github.event_name != 'issue_comment' && format('night-{0}', inputs.date)
  || startsWith(github.event.comment.body, '/preview')
  && contains(fromJSON('["OWNER", "MEMBER", "COLLABORATOR"]'), github.event.comment.author_association)
  && format('preview-{0}', github.event.issue.number) || github.run_id }}

defaults:
  run:
    shell: bash

env:
  NIGHTWHEEL_CONFIG: @CONFIG@

jobs:
  plan:
    if: ${{ github.event_name != 'issue_comment' }}
    runs-on: ubuntu-latest
    permissions: &reader
@READER@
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
          INDEX: ${{ vars.NIGHTWHEEL_INDEX@DEFAULT_INDEX@ }}
          VERSION: ${{ vars.NIGHTWHEEL_VERSION }}
        run: |
          pip=(python3 -m pip install)
          # Windows on Arm runs the x86-64 program too.
          if [ "$RUNNER_OS" = Windows ]; then pip=(python -m pip install --platform win_amd64); fi
          "${pip[@]}" --only-binary :all: --target "$RUNNER_TEMP/nightwheel" \
            --index-url "${INDEX:?set the repository variable NIGHTWHEEL_INDEX}" "nightwheel${VERSION:+==$VERSION}"
          echo "$RUNNER_TEMP/nightwheel/bin" >> "$GITHUB_PATH"
@SIGN_IN@
      - id: plan
        env: &secrets
@CREDENTIALS@
@SECRETS@
        run: nightwheel --config "$NIGHTWHEEL_CONFIG" plan --format github --stages @STAGE_COUNT@ >> "$GITHUB_OUTPUT"

  # Each check, job and night test gets a machine of its own, in a stage after whatever it waits for.
  stage-1:
    needs: plan
    if: ${{ needs.plan.outputs.stage-1 }}
    name: ${{ matrix.id }}
    runs-on: ${{ matrix.runs_on }}
    permissions: &publisher
@PUBLISHER@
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
      - &python
        if: ${{ matrix.python }}
        uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          architecture: ${{ matrix.python_architecture }}
      - &python-names
        name: Name each Python by its version, as on other systems
        if: ${{ matrix.python && runner.os == 'Windows' }}
        run: |
          type -ap python.exe | while read -r python; do
            [[ $python == */hostedtoolcache/* ]] || continue
            name=$("$python" -c 'import sys, sysconfig; print(sysconfig.get_python_version() + "t" * ("free-threading" in sys.version), end="")')
            [ -e "${python%.exe}$name.exe" ] || cp "$python" "${python%.exe}$name.exe"
          done
@SIGN_IN_AGAIN@
      - env: *secrets
        run: >-
          nightwheel --config "$NIGHTWHEEL_CONFIG" publish --verbose --only "$NIGHTWHEEL_PART"
          --commit "$NIGHTWHEEL_COMMITS" --here --label "$NIGHTWHEEL_LABELS"

@LATER_STAGES@
  close:
    needs: [plan, @STAGE_NAMES@]
    if: ${{ always() && needs.plan.outputs.date }}
    runs-on: ubuntu-latest
    permissions: *publisher
    env:
      NIGHTLY_DATE: ${{ needs.plan.outputs.date }}
    steps:
      - *checkout
      - *install
@SIGN_IN_AGAIN@
      - env: *secrets
        run: nightwheel --config "$NIGHTWHEEL_CONFIG" publish --close --here

  # A preview uses the recipes of the default branch. Only `preview-build` runs the pull request's code.
  preview-plan:
    if: >-
      ${{ github.event.issue.pull_request && startsWith(github.event.comment.body, '/preview')
      && contains(fromJSON('["OWNER", "MEMBER", "COLLABORATOR"]'), github.event.comment.author_association) }}
    runs-on: ubuntu-latest
    permissions: *reader
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
      date: ${{ steps.plan.outputs.date }}
      commit: ${{ steps.plan.outputs.commit }}
      own-branch: ${{ steps.plan.outputs.own-branch }}
    env:
      PULL_REQUEST: ${{ github.event.issue.number }}
      COMMENT: ${{ github.event.comment.body }}
    steps:
      - *checkout
      - *install
@SIGN_IN_AGAIN@
      - id: plan
        env: &unsigned
@CREDENTIALS@
@NAMED_SECRETS@
        run: |
          commit=$(git ls-remote --exit-code origin "refs/pull/$PULL_REQUEST/head" | cut -f 1)
          if [[ $COMMENT =~ ^/preview\ +([0-9a-f]{7,40}) && $commit != "${BASH_REMATCH[1]}"* ]]; then
            echo "::error::The pull request is at $commit now, and not at the commit that the comment names."
            exit 1
          fi
          matrix=$(nightwheel --config "$NIGHTWHEEL_CONFIG" plan --format github --track "pr-$PULL_REQUEST" --expires 14d --commit "$commit")
          {
            echo "matrix=$matrix"
            echo "date=$(jq -r '.include[0].date' <<< "$matrix")"
            echo "commit=$commit"
            echo "own-branch=$(git for-each-ref --count 1 --contains "$commit" refs/remotes/origin 2> /dev/null)"
          } >> "$GITHUB_OUTPUT"

  # This job has no secrets, and no token that can write.
  preview-build:
    needs: preview-plan
    name: ${{ matrix.id }}
    runs-on: ${{ matrix.runs_on }}
    permissions:
      contents: read
    timeout-minutes: ${{ matrix.timeout_minutes }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.preview-plan.outputs.matrix) }}
    env: *part
    steps:
      - if: ${{ runner.environment != 'github-hosted' && !needs.preview-plan.outputs.own-branch }}
        run: |
          echo "::error::A fork's code does not run on a self-hosted machine, where it could wait for a later job's token."
          exit 1
      - *checkout
      - *install
      - *python
      - *python-names
      - run: >-
          nightwheel --config "$NIGHTWHEEL_CONFIG" build --verbose --preview --job "${NIGHTWHEEL_PART#*/}"
          --commit "$NIGHTWHEEL_COMMITS" --here --label "$NIGHTWHEEL_LABELS" --out "$RUNNER_TEMP/preview"
      - uses: actions/upload-artifact@v6
        with:
          name: preview-${{ strategy.job-index }}
          path: ${{ runner.temp }}/preview
          retention-days: 1
          overwrite: true

  preview-publish:
    needs: [preview-plan, preview-build]
    if: ${{ !cancelled() && needs.preview-plan.outputs.commit }}
    runs-on: ubuntu-latest
    permissions: *publisher
    env:
      PULL_REQUEST: ${{ github.event.issue.number }}
      COMMIT: ${{ needs.preview-plan.outputs.commit }}
      NIGHTLY_DATE: ${{ needs.preview-plan.outputs.date }}
    steps:
      - *checkout
      - *install
      - uses: actions/download-artifact@v7
        with:
          pattern: preview-*
          path: ${{ runner.temp }}/preview
@SIGN_IN_AGAIN@
      - env: *unsigned
        run: |
          # A job also hands over the files of those that it needs, so each name is taken once.
          readarray -d '' files < <(find "$RUNNER_TEMP/preview" -maxdepth 2 -type f ! -name '*.log' -printf '%f\t%p\0' | sort -zu -t $'\t' -k 1,1 | cut -zf 2-)
          nightwheel --config "$NIGHTWHEEL_CONFIG" upload --track "pr-$PULL_REQUEST" --expires 14d --commit "$COMMIT" --keep-version \
            -- "${files[@]:?no job has built a file}" | sed 's/^/    /' | tee -a "$GITHUB_STEP_SUMMARY"

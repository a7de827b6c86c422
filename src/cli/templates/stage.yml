  stage-@STAGE@:
    needs: [plan, stage-@PREVIOUS@]
    if: ${{ !cancelled() && needs.plan.outputs.stage-@STAGE@ }}
    name: ${{ matrix.id }}
    runs-on: ${{ matrix.runs_on }}
    permissions: *publisher
    timeout-minutes: ${{ matrix.timeout_minutes }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.stage-@STAGE@) }}
    env: *part
    steps: *steps


      - &sign-in
        if: ${{ vars.GOOGLE_WORKLOAD_IDENTITY_PROVIDER }}
        uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.GOOGLE_WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ vars.GOOGLE_SERVICE_ACCOUNT }}
      - &move-credentials
        name: Move the credentials out of the checkout, which a recipe may package
        if: ${{ vars.GOOGLE_WORKLOAD_IDENTITY_PROVIDER }}
        run: |
          mv "$GOOGLE_APPLICATION_CREDENTIALS" "$RUNNER_TEMP/google.json"
          echo "GOOGLE_APPLICATION_CREDENTIALS=$RUNNER_TEMP/google.json" >> "$GITHUB_ENV"

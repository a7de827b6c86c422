      - &sign-in
        if: ${{ vars.AWS_ROLE_ARN }}
        uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
          role-duration-seconds: ${{ env.SESSION_SECONDS || 3600 }}

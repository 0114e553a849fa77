# Comments on each pull request with the plans that it would lead to. Copy this to
# .github/workflows/preview.yaml, and preview.sh to ci/. docs/previews.md explains the settings.
name: Preview

on:
  pull_request:
    paths: ["claims/**", "platform/**"]

permissions:
  contents: read

concurrency:
  group: preview-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  # Compositions and packages are code, so their environment waits for a maintainer's consent.
  choose:
    runs-on: ubuntu-24.04
    outputs:
      environment: ${{ steps.choose.outputs.environment }}
    steps:
      - uses: actions/checkout@v6
        with: {fetch-depth: 2, persist-credentials: false}
      - id: choose
        run: |
          name=claimform-platform
          if git diff --quiet HEAD^1 HEAD -- platform; then name=claimform-claims; fi
          echo "environment=$name" >> "$GITHUB_OUTPUT"

  preview:
    needs: choose
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment: ${{ needs.choose.outputs.environment }}
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with: {fetch-depth: 2, persist-credentials: false}
      - name: Install claimform
        env:
          URL: ${{ vars.CLAIMFORM_URL }}
          SHA256: ${{ vars.CLAIMFORM_SHA256 }}
        run: |
          cd "$RUNNER_TEMP"
          printf '<!-- claimform plan -->\n**The preview could not be started.**\n' > plan.md
          curl --fail --silent --show-error --location --output claimform "$URL"
          echo "$SHA256  claimform" | sha256sum --check
          sudo install claimform /usr/local/bin/
      - name: Plan
        env:
          COMMIT: ${{ github.event.pull_request.head.sha }}
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
          KUBECONFIG_TEXT: ${{ secrets.CLAIMFORM_KUBECONFIG }}
        run: |
          (umask 077 && printenv KUBECONFIG_TEXT > "$KUBECONFIG")
          ci/preview.sh HEAD^1 claims platform > "$RUNNER_TEMP/plan.md"
      - name: Comment
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          ISSUES: repos/${{ github.repository }}/issues
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          ours='.user.login == "github-actions[bot]" and (.body | startswith("<!-- claimform plan -->"))'
          id=$(gh api --paginate "$ISSUES/$NUMBER/comments" --jq ".[] | select($ours) | .id" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$ISSUES/comments/$id" --field "body=@$RUNNER_TEMP/plan.md"
          else
            gh api --silent "$ISSUES/$NUMBER/comments" --field "body=@$RUNNER_TEMP/plan.md"
          fi

# For .github/workflows/. It checks a container image against the baseline in the repository, and on
# the main branch signs that baseline with a key that never leaves AWS KMS.
name: GPU code
on:
  pull_request:
  push:
    branches: [main]

env:
  IMAGE: docker://registry.example.com/ml/train:${{ github.sha }}
  BASELINE: train.baseline
  KMS_KEY: awskms:///alias/cuwarden

jobs:
  verify:
    # Add the job that pushes IMAGE, and name it in `needs`.
    runs-on: ubuntu-latest
    container: registry.example.com/ci/tools:1 # with cuwarden, cosign 3, skopeo and git
    permissions: { actions: read, contents: read, security-events: write }
    steps:
      - uses: actions/checkout@v5
      - run: cuwarden verify "$IMAGE" --baseline "$BASELINE" --sarif cuwarden.sarif
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() }}
        with: { sarif_file: cuwarden.sarif, category: cuwarden }

  sign:
    needs: verify
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    container: registry.example.com/ci/tools:1
    permissions: { contents: read, id-token: write }
    steps:
      - uses: actions/checkout@v5
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: arn:aws:iam::111122223333:role/cuwarden-signer
          aws-region: us-east-1
      - run: |
          cosign sign-blob --yes --key "$KMS_KEY" --tlog-upload=false --use-signing-config=false \
            --new-bundle-format=false --output-signature "$BASELINE.sig" "$BASELINE"
          cosign public-key --key "$KMS_KEY" >release.pub
          cuwarden baseline verify-signature "$BASELINE" --trust release.pub
      - uses: actions/upload-artifact@v4
        with:
          name: signed-baseline
          path: |
            ${{ env.BASELINE }}
            ${{ env.BASELINE }}.sig

# For .gitlab-ci.yml. It checks a container image against the baseline in the repository, and on the
# default branch signs that baseline with a key that never leaves AWS KMS.
default:
  image: registry.example.com/ci/tools:1 # with cuwarden, cosign 3 and skopeo

variables:
  IMAGE: docker://$CI_REGISTRY_IMAGE:$CI_COMMIT_SHA # pushed in the stage "build"
  BASELINE: train.baseline
  KMS_KEY: awskms:///alias/cuwarden

# GitLab ignores the report of a job that fails, so this one leaves failing to the next.
gpu-code-report:
  stage: test
  script:
    - status=0
    - cuwarden verify "$IMAGE" --baseline "$BASELINE" --sarif cuwarden.sarif || status=$?
    - echo "$status" >cuwarden.status
  artifacts:
    paths: [cuwarden.sarif, cuwarden.status]
    reports: { sarif: cuwarden.sarif }

gpu-code-gate:
  stage: test
  needs: [gpu-code-report]
  script:
    - test "$(cat cuwarden.status)" = 0

gpu-code-sign:
  stage: deploy
  needs: [gpu-code-gate]
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  id_tokens:
    OIDC_TOKEN: { aud: sts.amazonaws.com }
  variables:
    AWS_REGION: us-east-1
    AWS_ROLE_ARN: arn:aws:iam::111122223333:role/cuwarden-signer
  script:
    - export AWS_WEB_IDENTITY_TOKEN_FILE="$(mktemp)"
    - printf %s "$OIDC_TOKEN" >"$AWS_WEB_IDENTITY_TOKEN_FILE"
    - cosign sign-blob --yes --key "$KMS_KEY" --tlog-upload=false --use-signing-config=false
      --new-bundle-format=false --output-signature "$BASELINE.sig" "$BASELINE"
    - cosign public-key --key "$KMS_KEY" >release.pub
    - cuwarden baseline verify-signature "$BASELINE" --trust release.pub
  artifacts:
    paths: [$BASELINE, $BASELINE.sig]

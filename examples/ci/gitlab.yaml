# Comments on each merge request with the plans that it would lead to. Include this in
# .gitlab-ci.yml, and copy preview.sh to ci/. docs/previews.md explains the settings.
.preview:
  image: alpine:3
  interruptible: true
  timeout: 1h
  variables:
    GIT_DEPTH: "0"
  before_script:
    - printf '<!-- claimform plan -->\n**The preview could not be started.**\n' > plan.md
    - apk add --no-cache bash curl git jq
    - curl --fail --silent --show-error --location --output /usr/local/bin/claimform "$CLAIMFORM_URL"
    - echo "$CLAIMFORM_SHA256  /usr/local/bin/claimform" | sha256sum -c
    - chmod +x /usr/local/bin/claimform
  script:
    - KUBECONFIG=$CLAIMFORM_KUBECONFIG ci/preview.sh "$CI_MERGE_REQUEST_DIFF_BASE_SHA" claims platform > plan.md
  after_script:
    - |
      api() { curl --fail --silent --show-error --header "PRIVATE-TOKEN: $CLAIMFORM_COMMENT_TOKEN" "$@"; }
      notes=$CI_API_V4_URL/projects/$CI_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes
      me=$(api "$CI_API_V4_URL/user" | jq .id)
      ours='.author.id == $me and (.body | startswith("<!-- claimform plan -->"))'
      id=$(api "$notes?per_page=100" | jq --argjson me "$me" "first(.[] | select($ours) | .id)")
      if [ -n "$id" ]; then method=PUT notes=$notes/$id; else method=POST; fi
      api --output /dev/null --request "$method" --data-urlencode body@plan.md "$notes"

preview-claims:
  extends: .preview
  environment: {name: claimform-claims, action: verify}
  rules:
    - if: $CI_PIPELINE_SOURCE != "merge_request_event"
      when: never
    - changes: ["platform/**/*"]
      when: never
    - changes: ["claims/**/*"]

# Compositions and packages are code, so a maintainer must start this job.
preview-platform:
  extends: .preview
  environment: {name: claimform-platform, action: verify}
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes: ["platform/**/*"]
      when: manual

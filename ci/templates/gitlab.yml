# Measures each merge request against its target branch. Written by `lab init`. In .gitlab-ci.yml:
#
#   include:
#     - local: .lab-gate.gitlab-ci.yml
#
# For comments and waivers, add a protected variable LAB_TOKEN and a schedule on the default branch.

.lab-target:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  before_script:
    - export LAB_PR="$CI_MERGE_REQUEST_IID" LAB_HEAD="${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}"
    # The target branch's lab.toml and scripts apply. In a fork's pipeline, origin is the fork.
    - >-
      git fetch --quiet --no-tags "${CI_REPOSITORY_URL%"$CI_PROJECT_PATH.git"}$CI_MERGE_REQUEST_PROJECT_PATH.git"
      "refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - git checkout --quiet --force --detach FETCH_HEAD

.lab-small:
  image: alpine:3.22
  cache: []
  before_script:
    - if command -v apk; then apk add --no-cache bash curl git jq; fi

# The merge request's code runs here: no variable that this job can see may be a secret.
lab-measure:
  extends: .lab-target
  needs: []
  parallel:
    matrix:
      - LAB_LABEL: @LABELS@
  tags: [$LAB_LABEL]
  interruptible: true
  timeout: 90m
  variables:
    GIT_DEPTH: "0"
  script:
    - git submodule update --init --recursive
    - @SETUP@
    - bash .ci/lab-ci prepare
    - bash .ci/lab-ci measure
  cache:
    key: lab-$CI_MERGE_REQUEST_ID-$CI_JOB_NAME_SLUG
    paths: [.lab/stores]
    when: always
  artifacts:
    when: always
    paths: [.lab/results]
    reports:
      junit: .lab/results/*.xml

lab-verdict:
  extends: [.lab-target, .lab-small]
  needs: [lab-measure]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      when: always
  variables:
    LAB_LABELS: >-
      @LABELS@
  before_script:
    - !reference [.lab-small, before_script]
    - !reference [.lab-target, before_script]
  script:
    - bash .ci/lab-ci verdict
  artifacts:
    when: always
    expose_as: Performance gate
    paths: [.lab/summary.md, .lab/verdict.json]

# Holds the token, so it runs only the default branch's code. It is in every pipeline of that branch, because
# lab-measure takes the waivers from the latest one that succeeded.
lab-comment:
  extends: .lab-small
  needs: []
  rules:
    - if: $LAB_TOKEN && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  resource_group: lab-comment
  allow_failure: true
  script:
    - bash .ci/lab-ci sweep
  artifacts:
    paths: [.lab/waivers.json]

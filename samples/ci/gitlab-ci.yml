# Copy to .gitlab-ci.yml. SIGN_KEY and ENCRYPT_KEY are protected variables of the type File, and OMFORGE_DEB is where
# you keep the file that `./dev package` builds.
.omforge:
  image: debian:12
  parallel: 2
  before_script:
    - apt-get update && apt-get install -y ca-certificates curl
    - curl --fail --location --output /tmp/omforge.deb "$OMFORGE_DEB"
    - apt-get install -y /tmp/omforge.deb
  script:
    - >-
      omforge batch models/ --soc=npu310 --quant=int8 --min-cosine=0.99 --output-dir out
      --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --summary junit.xml "$@"
  cache:
    key: $CI_JOB_NAME_SLUG
    paths: [out/.omforge-cache]
  artifacts:
    when: always
    reports:
      junit: junit.xml

gate:
  extends: .omforge
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"

release:
  extends: .omforge
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - set -- --sign-key "$SIGN_KEY" --encrypt-key "$ENCRYPT_KEY"
    - !reference [.omforge, script]
  artifacts:
    paths: [out/*.omf]

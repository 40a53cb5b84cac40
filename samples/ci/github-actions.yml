# Copy to .github/workflows/. The secrets hold the text of sign.pem and encrypt.key, and the variable OMFORGE_DEB is
# where you keep the file that `./dev package` builds.
name: Models
on:
  pull_request:
  push:
    branches: [main]

jobs:
  convert:
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - name: Install omforge
        env:
          OMFORGE_DEB: ${{ vars.OMFORGE_DEB }}
        run: |
          apt-get update && apt-get install -y ca-certificates curl git
          curl --fail --location --output /tmp/omforge.deb "$OMFORGE_DEB"
          apt-get install -y /tmp/omforge.deb
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: out/.omforge-cache
          key: omforge-${{ github.run_id }}
          restore-keys: omforge-

      # Pull requests are gated without keys. Their cache holds weights in the clear, as the repository does.
      - name: Convert, and gate on accuracy
        run: omforge batch models/ --soc=npu310 --quant=int8 --min-cosine=0.99 --output-dir out --summary summary.md
      - if: always()
        run: cat summary.md >>"$GITHUB_STEP_SUMMARY"

      - name: Sign and encrypt
        if: github.event_name == 'push'
        env:
          OMFORGE_SIGN_KEY: ${{ secrets.OMFORGE_SIGN_KEY }}
          OMFORGE_ENCRYPT_KEY: ${{ secrets.OMFORGE_ENCRYPT_KEY }}
        run: for file in out/*.omf; do omforge seal "$file" --model-version "$GITHUB_RUN_NUMBER"; done
      - uses: actions/upload-artifact@v4
        if: github.event_name == 'push'
        with:
          name: models
          path: out/*.omf

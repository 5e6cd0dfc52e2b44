name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: bash .ci/run
      # Without this extra, the slow DINOv2 search would be skipped.
      - run: .venv/bin/python -m pip install -q -r requirements.txt -e ".[dinov2]"
      - run: make test-slow

  # The notebooks' committed outputs come from Linux, so these platforms run only the tests.
  test-other-platforms:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      OPENBLAS_NUM_THREADS: "1"
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
      - run: python -m pip install -r requirements.txt -e .
      - run: python -m pytest -q -n 2 --dist loadfile

  # In the repository's settings, the source of Pages must be "GitHub Actions".
  publish-site:
    if: github.event_name == 'push' && github.ref_name == github.event.repository.default_branch
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 240
    concurrency: pages
    permissions:
      contents: read
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      # FracAtlas is CC BY 4.0 and every figure credits it. Its images reach the site, never a commit.
      - run: make site DATA=fracatlas
      - uses: actions/upload-pages-artifact@v4
        with:
          path: docs/_build/html
      - id: deployment
        uses: actions/deploy-pages@v4

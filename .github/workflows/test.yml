name: Test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # some tests run earlier releases
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12" # as in DSH's desktop app
      - run: python run.py demo
      - run: python run.py test
        env:
          CI: "" # so that a test skips without its browser, server or transcripts

name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0  # pip installs from the checkout's git URL
      - uses: actions/setup-python@v7
        with:
          python-version: |
            3.15
            3.14
      - run: bash .ci/run

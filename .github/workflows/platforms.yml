# The installed wheel, the README's example and the tests, where .ci/run does not go.
name: platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest, ubuntu-24.04-arm]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: ${{ matrix.python }}
      - name: Search warfarin from the wheel, with no dependency built from source
        run: |
          uv build --wheel --out-dir dist
          uv run --no-project --isolated --no-build --with dist/covaria-*.whl \
            covaria run specs/warfarin.model | tee search.txt
          grep -q 447.76 search.txt
      - name: Test
        run: uv run pytest -n auto

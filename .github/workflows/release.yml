# A version tag builds and tries every wheel, then attaches them to a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    env:
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: runner.os == 'Linux'
        run: make dist
      - if: runner.os != 'Linux'
        run: |
          python -m pip install "maturin>=1.9.4,<2" abi3audit
          maturin build --release --locked --out dist
          abi3audit --strict dist/*.whl
      - name: Keep one sdist
        if: matrix.os != 'ubuntu-latest'
        run: rm -f dist/*.tar.gz
      - name: Try the wheel
        run: |
          python -m pip install dist/*.whl
          python -I .ci/check_installed.py
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.os }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}

name: Test

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
      - run: cargo +1.95 fmt --check
      - run: cargo +1.95 clippy --locked -- -D warnings
      - run: cargo +1.95 clippy --locked --all-targets -- -D warnings
      - run: cargo +1.95 test --locked --no-fail-fast

name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      # The tests compare texts, whose line ends must stay as they are.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      # The snapshots of compile errors are those of this version.
      - run: rustup default 1.95
      - run: cargo test

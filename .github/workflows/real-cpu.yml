# SPDX-License-Identifier: GPL-2.0
# What emulated guests cannot show. See "On GitHub's runners" in Documentation/install.rst.
name: Real CPU
on: [push, pull_request, workflow_dispatch]
permissions:
  contents: read

jobs:
  kvm:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: sudo chown "$USER" /dev/kvm
      - run: make test ACCEL=kvm

  runner:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update
      - run: sudo apt-get install -y "linux-headers-$(uname -r)" "linux-tools-$(uname -r)"
      - run: make all tools
      - run: sudo make install
      - run: sudo modprobe softpt
      - run: sudo sysctl kernel.perf_event_paranoid=2
      - run: softpt doctor
      - run: make bench WHERE=machine

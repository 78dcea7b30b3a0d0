#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: host quick-host
# Builds this folder's tests and runs them.
here=$(dirname "$0")

make -s -j"${JOBS:-$(nproc)}" -C "$here" && exec make -s -C "$here" run

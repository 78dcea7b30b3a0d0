#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: host
# The static checks of "make check".
exec "$(dirname "$0")/../../tools/check.sh"

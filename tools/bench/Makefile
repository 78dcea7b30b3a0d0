# SPDX-License-Identifier: GPL-2.0
# The programs that bench.py runs.

O ?= ../../build/tools/bench
SELFTESTS := ../../selftests

CFLAGS ?= -O2 -g
BUILD = mkdir -p $(O) && $(CC) $(CFLAGS) -Wall -D_GNU_SOURCE -o $@ $(filter %.c,$^)

all: $(addprefix $(O)/,measure calls syscalls)

$(O)/measure: measure.c $(patsubst %,$(SELFTESTS)/lib/%.c,event recorder ring sysfs util) \
		$(wildcard $(SELFTESTS)/lib/*.h) testbench/report.h
	$(BUILD) -I$(SELFTESTS)

$(O)/%: workloads/%.c
	$(BUILD) -pthread -fno-optimize-sibling-calls

.PHONY: all

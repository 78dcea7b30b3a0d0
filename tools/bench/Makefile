# SPDX-License-Identifier: GPL-2.0
# The programs that bench.py and targets.py run.

O ?= ../../build/tools/bench
DRIVER := ../../driver/core
SELFTESTS := ../../selftests

CFLAGS ?= -O2 -g
BUILD = mkdir -p $(O) && $(CC) $(CFLAGS) -Wall -D_GNU_SOURCE -o $@ $(filter %.c,$^)

all: $(addprefix $(O)/,measure open_close kernel_steps hostile calls syscalls testbench.so \
	replay threads Hot.class stl.ii)

$(O)/measure $(O)/open_close $(O)/kernel_steps: $(O)/%: %.c \
		$(patsubst %,$(SELFTESTS)/lib/%.c,event recorder ring sysfs util) \
		$(wildcard $(SELFTESTS)/lib/*.h) testbench/report.h
	$(BUILD) -I$(SELFTESTS)

# The driver's code gets the kernel's flags, where they matter to its speed.
CORE := $(wildcard $(addprefix $(DRIVER)/,*.h */*.[ch]) $(SELFTESTS)/host/*.[ch])
CORE_FLAGS := -I$(DRIVER) -I$(SELFTESTS) -mgeneral-regs-only -fno-strict-aliasing \
	-fno-strict-overflow -falign-jumps=1 -falign-loops=1

$(O)/testbench.so: $(wildcard testbench/*.[ch]) cost/calls.h $(CORE)
	$(BUILD) $(CORE_FLAGS) -shared -fPIC -fvisibility=hidden -Wl,-z,now

$(O)/hostile: $(wildcard hostile/*.[ch]) $(CORE) $(SELFTESTS)/lib/rng.h
	$(BUILD) $(CORE_FLAGS) -mindirect-branch=thunk -fcf-protection=none -fno-jump-tables

$(O)/replay: cost/replay.c cost/calls.h $(CORE)
	$(BUILD) $(CORE_FLAGS) -fno-jump-tables

$(O)/%: workloads/%.c
	$(BUILD) -pthread -fno-optimize-sibling-calls $(LDLIBS)

$(O)/threads: LDLIBS := -lsqlite3

# Preprocessed, since opening the headers on a guest's shared file system would be timed too.
$(O)/stl.ii: workloads/stl.cc
	mkdir -p $(O) && $(CXX) -E -o $@ $<

$(O)/Hot.class: workloads/Hot.java
	java -m jdk.compiler/com.sun.tools.javac.Main -d $(O) $<

.PHONY: all

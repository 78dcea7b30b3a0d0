# SPDX-License-Identifier: GPL-2.0
# What the tests with PAPI, libpfm4 and honggfuzz need.

$(OUTPUT)/count_libraries_test: LDLIBS += -lpapi -lpfm

$(OUTPUT)/honggfuzz_test.sh: | $(OUTPUT)/progs/fuzzed.c
$(OUTPUT)/progs/fuzzed.c: stock/clients/fuzzed.c
	cp $< $@

# SPDX-License-Identifier: GPL-2.0
# Tests are *_test.c and *_test.sh in the folders of SUBJECTS, lib/ is what they share, and
# progs/ what they trace. OUTPUT gets all that is needed to run them, with the tests at its top.

SUBJECTS := trace count engine security module command stock stress kernel
vpath %_test.c $(SUBJECTS)
vpath %_test.sh $(SUBJECTS)
tests = $(notdir $(wildcard $(addsuffix /*_test.$(1),$(SUBJECTS))))

OUTPUT ?= $(abspath ../build/selftests)
# The source of Linux 6.12 or later; by default, the distribution's is fetched.
ifeq ($(KSRC),)
KSRC := $(shell ../tools/ksource.sh)
endif
ifeq ($(KSRC),)
$(error no kernel source for kselftest; set KSRC=)
endif
KSELFTEST := $(KSRC)/tools/testing/selftests

CFLAGS += -O2 -g -Wall -pthread -MMD -MP -I. -isystem $(KSELFTEST)
LDLIBS += -lipt
PROG_FLAGS = -O1 -g -Wall -pthread -D_GNU_SOURCE= -MMD -MP -I.

PROGS := $(filter-out progs/plugin,$(basename $(wildcard progs/*.c progs/*.cc progs/*.S)))
SCRIPTS := $(call tests,sh) $(wildcard lib/*.sh progs/*.sh progs/*.py) progs/machine.c
LIB_OBJS := $(patsubst %,$(OUTPUT)/%.o,$(basename $(wildcard lib/*.c lib/*.S)))
LIB := $(OUTPUT)/lib/libtest.a

TEST_GEN_PROGS := $(basename $(call tests,c))
TEST_PROGS := $(call tests,sh)
TEST_GEN_FILES := $(PROGS) $(SCRIPTS) perf-tests examples
TEST_GEN_FILES += progs/fib_static progs/fib_32 progs/puppet_static progs/plugin.so
TEST_GEN_FILES += tools.rst README.md
TEST_GEN_FILES += $(addprefix progs/,hello_static hello32 goroutines cache_place_tsan) stresser
TEST_GEN_FILES += progs/count_up_1.so progs/count_up_2.so kernel

INSTALL_DIR := $(abspath $(or $(INSTALL_PATH),../build/kselftest_install))
override INSTALL_PATH := $(INSTALL_DIR)/softpt

OVERRIDE_TARGETS := 1
include $(KSELFTEST)/lib.mk

# lib.mk would flatten lib/ and progs/, and leaves the runner to the kernel's own Makefile.
define INSTALL_RULE
	mkdir -p $(INSTALL_PATH)
	rsync -aL --exclude='*.[oda]' --exclude=/perf-tests $(OUTPUT)/ settings config $(INSTALL_PATH)
	rsync -a $(realpath $(OUTPUT)/perf-tests/../..)/ $(INSTALL_PATH)/perf
	ln -sfn perf/tests/shell $(INSTALL_PATH)/perf-tests
	rsync -a $(KSELFTEST)/run_kselftest.sh $(KSELFTEST)/kselftest $(INSTALL_DIR)
	printf 'softpt:%s\n' $(notdir $(TEST_GEN_PROGS)) $(TEST_PROGS) >$(INSTALL_DIR)/kselftest-list.txt
endef

$(shell mkdir -p $(OUTPUT)/lib $(OUTPUT)/progs)

$(TEST_GEN_PROGS): %: %.o $(LIB)
	$(CC) $(CFLAGS) $(LDFLAGS) $(filter %.S %.o,$^) $(LIB) $(LDLIBS) -o $@

$(LIB): $(LIB_OBJS)
	$(RM) $@
	$(AR) rcs $@ $^

$(OUTPUT)/%.o: %.c
	$(CC) $(CFLAGS) -c $< -o $@

$(OUTPUT)/%.o: %.S
	$(CC) $(CFLAGS) -c $< -o $@

$(OUTPUT)/progs/%: progs/%.c
	$(CC) $(PROG_FLAGS) $< $(PROG_LIBS) -o $@

$(OUTPUT)/progs/%: progs/%.cc
	$(CXX) $(PROG_FLAGS) $< $(PROG_LIBS) -o $@

$(OUTPUT)/progs/%: progs/%.S
	$(CC) $(PROG_FLAGS) -nostdlib -static $< -o $@

$(OUTPUT)/progs/%_tsan: progs/%.c
	$(CC) $(PROG_FLAGS) -fsanitize=thread $< -o $@

$(OUTPUT)/progs/%_static: progs/%.c
	$(CC) $(PROG_FLAGS) $< -o $@

$(OUTPUT)/progs/fib_32: progs/fib.c
	$(CC) $(PROG_FLAGS) -static $< -o $@

$(OUTPUT)/progs/%.so: progs/%.c
	$(CC) $(PROG_FLAGS) -shared -fPIC -nostdlib $< -o $@

$(OUTPUT)/progs/%32: PROG_FLAGS += -m32
$(OUTPUT)/progs/%_static: PROG_FLAGS += -static
$(OUTPUT)/progs/callgraph: PROG_FLAGS += -static

$(addprefix $(OUTPUT)/,$(SCRIPTS)): $(OUTPUT)/%: %
	cp $< $@

$(OUTPUT)/tools.rst: ../Documentation/tools.rst
	cp $< $@

$(OUTPUT)/README.md: ../README.md
	cp $< $@

$(OUTPUT)/perf-tests:
	dir=$$(../tools/ksource.sh perf-tests) && ln -sfn "$$dir" $@

$(OUTPUT)/count_%_test: LDLIBS += -lZydis
$(OUTPUT)/count_libraries_test: LDLIBS += -lpapi -lpfm

.PHONY: $(OUTPUT)/examples
$(OUTPUT)/examples:
	$(MAKE) -C ../tools/examples O=$@

include workloads.mk

-include $(wildcard $(OUTPUT)/*.d $(OUTPUT)/*/*.d)

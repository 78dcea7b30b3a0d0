# SPDX-License-Identifier: GPL-2.0
# Tests of the driver's pure parts, and of the report. They run on this machine, under
# ASan and UBSan.

DRIVER := ../../driver/core
COMMAND := ../../tools/softpt
O ?= $(abspath ../../build/unit)

CFLAGS ?= -O1 -g
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
UNIT_CFLAGS := -std=gnu11 -D_GNU_SOURCE -Wall -Werror -I$(DRIVER) -iquote $(COMMAND) \
	-fno-strict-aliasing -fno-strict-overflow $(SANITIZE)

objects = $(patsubst $(DRIVER)/%.c,$(O)/driver/%.o,$(wildcard $(addprefix $(DRIVER)/,$(1))))

JIT := $(call objects,jit/*.c) $(O)/host/host.o
ENCODER := $(call objects,flow/*.c pt/*.c)
DECODER := $(patsubst $(COMMAND)/%.c,$(O)/command/%.o,$(wildcard $(COMMAND)/decode/*.c)) \
	$(O)/command/util/alloc.o $(O)/command/util/message.o
# These compare a run in a cache with one in place.
ON_CPU := $(addprefix $(O)/,attach_test execute_test threads_test)
SANITIZED := $(O)/sanitized/softpt
TESTS := $(patsubst %.c,$(O)/%,$(wildcard *_test.c))

all: $(TESTS) $(O)/dump_block

run: all
	@status=0; for test in $(TESTS); do echo "# $${test##*/}"; $$test || status=1; done; \
		exit $$status

$(O)/insn_test: $(O)/random_insn.o $(O)/zydis_view.o
$(O)/insn_test: LDLIBS += -lZydis
$(O)/encoder_test: $(O)/random_flow.o $(ENCODER)
$(O)/cache_test $(O)/encoder_test: LDLIBS += -lipt
$(O)/decoder_test: $(O)/random_flow.o $(O)/hardware_trace.o $(ENCODER) $(DECODER)
$(O)/errata_test: $(DECODER) $(O)/command/image/ranges.o
$(O)/decoder_test $(O)/errata_test: $(O)/libipt_flow.o
$(O)/decoder_test $(O)/errata_test: LDLIBS += -lipt
OF_COMMAND := $(addprefix $(O)/,names_test reader_test replay_test stack_test)
$(OF_COMMAND): $(O)/command.a
$(OF_COMMAND): LDLIBS += -lipt -ldw -lelf -liberty -lz -lzstd
$(O)/recording_test: | $(SANITIZED)
$(O)/recording_test.o: UNIT_CFLAGS += -DSOFTPT='"$(SANITIZED)"' \
	-DFORMAT2='"$(abspath ../command/format2)"'
$(O)/cache_test $(O)/upkeep_test: $(O)/random_text.o $(O)/random_insn.o $(ENCODER) $(JIT)
$(ON_CPU): $(ENCODER) $(JIT) $(addprefix $(O)/,more_ops.o \
	reference.o tracee.o witness.o zydis_view.o lib/randprog.o lib/randprog_ops.o)
$(ON_CPU): LDLIBS += -lipt -lZydis -pthread
$(O)/attach_test $(O)/execute_test: $(O)/stepped_run.o
$(O)/growth_test $(O)/threads_test: $(O)/host/signals.o
$(O)/growth_test $(O)/rep_string_test: $(ENCODER) $(JIT)
$(O)/rep_string_test: $(O)/tracee.o
$(O)/blame_test $(O)/pprof_test: $(O)/made_profile.o
$(O)/blame_test $(O)/pprof_test $(O)/thinning_test: $(O)/command.a
$(O)/blame_test $(O)/pprof_test: LDLIBS += -ldw -lelf -liberty -lz -lzstd -lm
$(O)/lib/randprog.o: UNIT_CFLAGS += -Demit_random_op=emit_more_ops
$(O)/raw_codes_test: $(call objects,flow/raw_codes.c)
$(O)/raw_codes_test: LDLIBS += -lpfm
$(O)/dump_block: $(O)/random_text.o $(O)/random_insn.o $(ENCODER) $(JIT)
$(O)/dump_block: LDLIBS += -lZydis

$(TESTS) $(O)/dump_block: $(O)/%: $(O)/%.o $(O)/unit.o $(call objects,x86/*.c)
	$(CC) $(CFLAGS) $(UNIT_CFLAGS) -o $@ $^ $(LDLIBS)

# Not optimised, since building it takes longer than its runs.
$(SANITIZED):
	$(MAKE) -C $(COMMAND) O=$(@D) CFLAGS='-g $(SANITIZE)' $@

$(O)/command.a: $(SANITIZED)
	$(RM) $@
	$(AR) qcsT $@ $(patsubst $(COMMAND)/%.c,$(<D)/%.o,$(wildcard $(COMMAND)/*/*.c))

define compile
@mkdir -p $(@D)
$(CC) $(CFLAGS) $(UNIT_CFLAGS) -MMD -MP -c -o $@ $<
endef

$(O)/%.o: %.c
	$(compile)

$(O)/driver/%.o: $(DRIVER)/%.c
	$(compile)

$(O)/command/%.o: $(COMMAND)/%.c
	$(compile)

$(O)/lib/%.o: ../lib/%.c
	$(compile)

$(O)/host/%.o: ../host/%.c
	$(compile)

-include $(wildcard $(O)/*.d $(O)/lib/*.d $(O)/host/*.d $(O)/driver/*/*.d $(O)/command/*/*.d)

.PHONY: all run $(SANITIZED)

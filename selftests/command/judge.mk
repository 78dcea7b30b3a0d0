# SPDX-License-Identifier: GPL-2.0
# The softpt command once more, with judge.c between the report and its decoder.

JUDGED := $(OUTPUT)/lib/judged
JUDGE_LDFLAGS := $(JUDGED)/judge.o \
	-Wl,--wrap=decoder_start,--wrap=decoder_next,--wrap=recording_replay

.PHONY: $(OUTPUT)/progs/softpt-judged
all: $(OUTPUT)/progs/softpt-judged
$(OUTPUT)/progs/softpt-judged: $(JUDGED)/judge.o
	env -u CFLAGS -u LDLIBS $(MAKE) -C ../tools/softpt O=$(JUDGED) LDFLAGS='$(JUDGE_LDFLAGS)' \
		$(JUDGED)/softpt
	mv $(JUDGED)/softpt $@

$(JUDGED)/judge.o: command/judge.c $(wildcard ../tools/softpt/*/*.h)
	mkdir -p $(@D)
	$(CC) -O2 -g -Wall -D_GNU_SOURCE -iquote ../tools/softpt -c $< -o $@

# SPDX-License-Identifier: GPL-2.0
# Builds the examples into O. aux_time needs libipt (libipt-dev).

O ?= ../../build/tools/examples
CFLAGS ?= -O2 -g

PROGS := $(addprefix $(O)/,$(basename $(wildcard *.c)) compare.sh)

all: $(PROGS)

$(O)/aux_time: LDLIBS += -lipt

$(O)/%: %.c pmu.h
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE -Wall -Wextra $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< $(LDLIBS)

$(O)/%.sh: %.sh
	install -D $< $@

clean:
	$(RM) $(PROGS)

.PHONY: all clean

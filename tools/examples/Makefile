# SPDX-License-Identifier: GPL-2.0
# Builds the examples into O. aux_time needs libipt (libipt-dev).
# A copy of this directory builds against the installed libsoftpt.

IN_TREE := $(wildcard ../lib/client.mk)
O ?= $(if $(IN_TREE),../../build/tools/examples,.)
CFLAGS ?= -O2 -g

PROGS := $(addprefix $(O)/,$(basename $(wildcard *.c)) $(if $(IN_TREE),compare.sh))

all: $(PROGS)

ifdef IN_TREE
include ../lib/client.mk
else
LIBSOFTPT_CFLAGS := $(shell pkg-config --cflags softpt)
LDLIBS += $(shell pkg-config --libs softpt)
endif

$(O)/aux_time: LDLIBS += -lipt

$(O)/%: %.c $(LIBSOFTPT)
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE -Wall -Wextra $(LIBSOFTPT_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) \
		-o $@ $^ $(LDLIBS)

$(O)/%.sh: %.sh
	install -D $< $@

clean:
	$(RM) -r $(PROGS) $(dir $(LIBSOFTPT))

.PHONY: all clean

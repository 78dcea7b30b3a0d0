# SPDX-License-Identifier: GPL-2.0
# The softpt command.  O= names the build directory.

O ?= ../../build/tools/softpt
# The dependency files name their targets, so spell the directory one way.
override O := $(abspath $(O))
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g

ALL_CFLAGS = -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Wno-unused-parameter -Wshadow \
	      -Wmissing-prototypes -pthread -iquote . $(LIBSOFTPT_CFLAGS) $(CPPFLAGS) $(CFLAGS)
SHIMS := fixed-seeds.so perf-vendor.so rr-counters.so
OBJS := $(patsubst %.c,$(O)/%.o,$(filter-out $(SHIMS:.so=.c),$(wildcard *.c */*.c */*/*.c)))
OBJS += $(O)/doctor/program_text.o
# The driver's instruction decoder.
X86 := ../../driver/core/x86
OBJS += $(patsubst %,$(O)/x86/%.o,access class decode evex)
DEPENDENCIES := $(OBJS:.o=.d) $(SHIMS:%.so=$(O)/%.d)

all: $(O)/softpt $(SHIMS:%=$(O)/%)

include ../lib/client.mk
include record/syscalls.mk

$(O)/softpt: $(OBJS) $(LIBSOFTPT)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -pthread -lipt -ldw -lelf -liberty -lz -lzstd -lm

$(O)/%.so: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -Wno-missing-prototypes -MMD -MP $(LDFLAGS) -shared -fPIC -o $@ $< -ldl

$(O)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(O)/%.o: %.S
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -c -o $@ $<

$(O)/x86/%.o: $(X86)/%.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -Wno-sign-compare -MMD -MP -c -o $@ $<

$(O)/main.o $(O)/doctor/self_test.o: ../../dkms.conf
$(O)/main.o $(O)/doctor/self_test.o: ALL_CFLAGS += \
	-DSOFTPT_VERSION='$(shell sed -n 's/^PACKAGE_VERSION=//p' ../../dkms.conf)'

# The assembler includes it, unseen by -MMD.
$(O)/output/flame.o: output/flame.js

install: all
	install -D -m 755 $(O)/softpt $(DESTDIR)$(PREFIX)/bin/softpt
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib/softpt $(SHIMS:%=$(O)/%)
	install -D -m 644 softpt.1 $(DESTDIR)$(PREFIX)/share/man/man1/softpt.1

clean:
	$(RM) $(O)/softpt $(SHIMS:%=$(O)/%) $(OBJS) $(DEPENDENCIES) $(O)/record/syscall_names.h
	$(RM) -r $(dir $(LIBSOFTPT))

-include $(DEPENDENCIES)

.PHONY: all install clean

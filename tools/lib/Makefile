# SPDX-License-Identifier: GPL-2.0
# libsoftpt.  O= names the build directory.

O ?= ../../build/tools/lib
# The dependency files name their targets, so spell the directory one way.
override O := $(abspath $(O))
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
CFLAGS ?= -O2 -g

# The first number changes only with a break of the ABI, the second with each addition.
VERSION := 0.1.0
SONAME := libsoftpt.so.$(firstword $(subst ., ,$(VERSION)))
SHARED := libsoftpt.so.$(VERSION)
UAPI := ../../driver/uapi/softpt.h

# With no PLT, no lazy binding falls into a region that is being counted.
ALL_CFLAGS := -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Wshadow -Wmissing-prototypes -fPIC \
	      -fno-plt -Iinclude -iquote ../../driver $(CPPFLAGS) $(CFLAGS)
OBJS := $(patsubst %.c,$(O)/%.o,$(wildcard *.c))

all: static $(O)/$(SHARED)
static: $(O)/libsoftpt.a

$(O)/libsoftpt.a: $(OBJS)
	$(RM) $@
	$(AR) rcs $@ $^

$(O)/$(SHARED): $(OBJS) libsoftpt.map
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME),-z,defs \
		-Wl,--version-script=libsoftpt.map,--no-undefined-version -o $@ $(OBJS)

$(O)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

install: all
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) $(O)/$(SHARED) $(O)/libsoftpt.a
	ln -sfn $(SHARED) $(DESTDIR)$(LIBDIR)/$(SONAME)
	ln -sfn $(SONAME) $(DESTDIR)$(LIBDIR)/libsoftpt.so
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include/softpt include/softpt/softpt.h
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include/softpt/uapi $(UAPI)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/man/man3 libsoftpt.3
	sed 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR:$(PREFIX)/%=$${prefix}/%)|; s|@VERSION@|$(VERSION)|' \
		softpt.pc.in | install -D -m 644 /dev/stdin $(DESTDIR)$(LIBDIR)/pkgconfig/softpt.pc

clean:
	$(RM) $(O)/libsoftpt.a $(O)/$(SHARED) $(OBJS) $(OBJS:.o=.d)

-include $(OBJS:.o=.d)

.PHONY: all static install clean

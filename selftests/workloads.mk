# SPDX-License-Identifier: GPL-2.0
# The programs that need more than the Makefile's pattern rules.

$(OUTPUT)/progs/traced: $(LIB)
$(OUTPUT)/progs/traced: PROG_LIBS = $(LIB)

$(shell mkdir -p $(OUTPUT)/stress)
$(OUTPUT)/stresser: $(patsubst %.c,$(OUTPUT)/%.o,$(wildcard stress/*.c)) $(LIB)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@

$(OUTPUT)/progs/hello32: progs/hello.c
	$(CC) $(PROG_FLAGS) $< -o $@

$(OUTPUT)/progs/count_up_%.so: progs/count_up.s
	$(CC) -shared -nostdlib -Wa,--defsym,COUNT=$* $< -o $@

all: $(OUTPUT)/progs/waiters
$(OUTPUT)/progs/%: progs/%.go
	cache=$$(mktemp -d) && GOCACHE=$$cache go build -o $@ $< && rm -r "$$cache"

# The kernel's own selftests, built by their own Makefiles and without our settings.
KERNEL_MAKE = mkdir -p $@.new && env -u CFLAGS -u LDLIBS -u MAKEFLAGS \
	make -s -C $(KSELFTEST)/$(@F) OUTPUT=$@.new

$(OUTPUT)/kernel/x86:
	$(KERNEL_MAKE) all
	mv $@.new $@

$(OUTPUT)/kernel/rseq:
	$(KERNEL_MAKE) $(addprefix $@.new/,librseq.so basic_test param_test)
	mv $@.new $@

$(OUTPUT)/kernel/exec:
	$(KERNEL_MAKE) all
	cp $(KSELFTEST)/exec/Makefile $@.new
	mv $@.new $@

# mm's Makefile would link them with helpers for its other tests.
$(OUTPUT)/kernel/mm/%:
	mkdir -p $(@D)
	$(CC) -O2 -w -pthread -mxsave -D_GNU_SOURCE $(wildcard $(KSELFTEST)/mm/pkey_util.c) \
		$(KSELFTEST)/mm/$*.c -o $@

$(OUTPUT)/kernel: $(addprefix $(OUTPUT)/kernel/,x86 rseq exec mm/protection_keys mm/pkey_sighandler_tests)

$(OUTPUT)/progs/cpu: $(LIB)
$(OUTPUT)/progs/cpu: PROG_LIBS = $(LIB)

# Only runtimes_test.sh needs Java. Debian's JRE has the compiler's module, but no javac.
ifneq ($(shell command -v java),)
all: $(OUTPUT)/progs/Collatz.class
endif
$(OUTPUT)/progs/%.class: progs/%.java
	java -m jdk.compiler/com.sun.tools.javac.Main -d $(@D) $<

include command/files.mk
include command/profile.mk
include command/judge.mk
include kernel/files.mk

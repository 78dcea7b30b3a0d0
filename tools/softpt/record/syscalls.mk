# SPDX-License-Identifier: GPL-2.0
# The names of the system calls, from the system's headers.

$(O)/record/syscalls.o: $(O)/record/syscall_names.h
$(O)/record/syscalls.o: ALL_CFLAGS += -iquote $(O)/record

$(O)/record/syscall_names.h: record/syscalls.mk
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) -E -dM -include asm/unistd_64.h -x c /dev/null | \
		sed -n 's/^#define __NR_\([a-z0-9_]*\) \([0-9]*\)$$/[\2] = "\1",/p' >$@.new
	test -s $@.new
	mv $@.new $@

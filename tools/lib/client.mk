# SPDX-License-Identifier: GPL-2.0
# For a Makefile in tools/*/ that links the library statically, so that its programs run from
# the build tree and from any PREFIX.  Include it after the default target.

LIBSOFTPT := $(abspath $(O))/libsoftpt/libsoftpt.a
LIBSOFTPT_CFLAGS := -I../lib/include -iquote ../../driver

$(LIBSOFTPT): $(wildcard ../lib/*.[ch] ../lib/include/*/*.h ../../driver/uapi/*.h)
	$(MAKE) -C ../lib O=$(@D) static

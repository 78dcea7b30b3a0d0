# SPDX-License-Identifier: GPL-2.0
# What the tests of the kernel's trace need beside themselves.

# Each system call of a dynamic linker would be stepped.
$(OUTPUT)/progs/kernel_calls: PROG_FLAGS += -static

$(OUTPUT)/progs/kernel_region: $(wildcard ../tools/lib/*.[ch]) | $(OUTPUT)/library
$(OUTPUT)/progs/kernel_region: PROG_FLAGS += -I$(OUTPUT)/library/opt/softpt/include
$(OUTPUT)/progs/kernel_region: PROG_LIBS = $(OUTPUT)/library/archive -lipt

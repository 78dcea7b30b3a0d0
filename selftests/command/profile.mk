# SPDX-License-Identifier: GPL-2.0
# The programs that the tests of profiles, coverage, names and comparisons record.

PROFILED := $(addprefix $(OUTPUT)/progs/profiled,_static _grown)

$(OUTPUT)/progs/profiled $(PROFILED): PROG_FLAGS += -O2 -fcf-protection=none
$(OUTPUT)/progs/named: PROG_FLAGS += -static

$(OUTPUT)/progs/profiled_grown: progs/profiled.c
	$(CC) $(PROG_FLAGS) -DGROWN -static $< -o $@

# Its source is progs/covered.c wherever the tests are. gcov does not see the stack protector.
COVERED_FLAGS := -O0 -fno-stack-protector -fdebug-prefix-map=$(CURDIR)=.
$(OUTPUT)/progs/covered: PROG_FLAGS += $(COVERED_FLAGS) -static

$(OUTPUT)/progs/covered.gcov: progs/covered.c
	dir=$$(mktemp -d) && $(CC) $(COVERED_FLAGS) --coverage $< -o $$dir/covered && \
		$$dir/covered && gcov --branch-probabilities --branch-counts --stdout \
		$$dir/*.gcda >$@ && rm -r "$$dir"

$(OUTPUT)/progs/%.c.txt: progs/%.c
	cp $< $@

$(OUTPUT)/command_profile_test.sh $(OUTPUT)/command_diff_test.sh: | $(PROFILED) \
	$(OUTPUT)/progs/profiled.c.txt
$(OUTPUT)/command_profile_test.sh: | $(addprefix $(OUTPUT)/progs/covered,.gcov .c.txt)

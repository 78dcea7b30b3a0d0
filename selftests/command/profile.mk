# SPDX-License-Identifier: GPL-2.0
# The programs that the tests of profiles, coverage, names and comparisons record.

PROFILED := $(addprefix $(OUTPUT)/progs/profiled,_static _grown)

$(OUTPUT)/progs/profiled $(PROFILED): PROG_FLAGS += -O2 -fcf-protection=none
$(OUTPUT)/progs/regressed_static: PROG_FLAGS += -O2 -fcf-protection=none
$(OUTPUT)/command_blame_test.sh: | $(OUTPUT)/progs/regressed_static
$(OUTPUT)/progs/named: PROG_FLAGS += -static

$(OUTPUT)/progs/profiled_grown: progs/profiled.c
	$(CC) $(PROG_FLAGS) -DGROWN -static $< -o $@

# Its source is progs/covered.c wherever the tests are. gcov does not see the stack protector.
COVERED_FLAGS := -O0 -fno-stack-protector -fdebug-prefix-map=$(CURDIR)=.
$(OUTPUT)/progs/covered: PROG_FLAGS += $(COVERED_FLAGS) -static
$(OUTPUT)/progs/optimised: PROG_FLAGS += $(COVERED_FLAGS) -static -O2

$(OUTPUT)/progs/%.gcov: progs/%.c
	dir=$$(mktemp -d) && $(CC) $(COVERED_FLAGS) --coverage $< -o $$dir/covered && \
		$$dir/covered && gcov --branch-probabilities --branch-counts --stdout \
		$$dir/*.gcda >$@ && rm -r "$$dir"

# A C linker puts code before Go's, as it does in a program that uses cgo.
$(OUTPUT)/command_names_test.sh: | $(OUTPUT)/progs/goroutines_stripped
$(OUTPUT)/progs/goroutines_stripped: progs/goroutines.go
	cache=$$(mktemp -d) && GOCACHE=$$cache \
		go build -ldflags='-s -w -linkmode=external' -o $@ $< && rm -r "$$cache"

$(OUTPUT)/progs/%.c.txt: progs/%.c
	cp $< $@

$(OUTPUT)/command_profile_test.sh $(OUTPUT)/command_diff_test.sh: | $(PROFILED) \
	$(OUTPUT)/progs/profiled.c.txt
$(OUTPUT)/command_profile_test.sh: | $(foreach name,covered optimised, \
	$(addprefix $(OUTPUT)/progs/$(name),.gcov .c.txt))

# One program, built in the ways that change its symbols or its DWARF.
BUILDS := $(OUTPUT)/progs/builds
BUILD_SOURCES := $(addprefix $(CURDIR)/progs/builds/,main.c other.c)
BUILD = mkdir -p $(@D) && cd $(@D) && $(CC) -O2 -g -Wall -static $(BUILD_SOURCES) -o $(@F)
BUILD_NAMES := plain lto folded remapped zstd split4/prog split5/prog dwz/prog

$(OUTPUT)/command_builds_test.sh: | $(addprefix $(BUILDS)/,$(BUILD_NAMES) dropped sources)
$(addprefix $(BUILDS)/,$(BUILD_NAMES) sources): $(BUILD_SOURCES) progs/builds/clip.h

$(BUILDS)/sources: progs/builds/dropped.c
	mkdir -p $@ && cp $^ $@ && touch $@

$(BUILDS)/plain:
	$(BUILD)

$(BUILDS)/lto:
	$(BUILD) -flto

$(BUILDS)/folded:
	$(BUILD) -ffunction-sections -fuse-ld=gold -Wl,--icf=all

$(BUILDS)/remapped:
	$(BUILD) -ffile-prefix-map=$(CURDIR)/progs/builds=/nowhere/project/src

$(BUILDS)/zstd:
	$(BUILD) -Wl,--compress-debug-sections=zstd

# The directory that the DWARF names does not exist, so each test chooses what is found.
$(BUILDS)/split5/prog:
	$(BUILD) -gdwarf-5 -gsplit-dwarf -fdebug-types-section -fdebug-prefix-map=$(@D)=/nowhere

$(BUILDS)/split4/prog:
	$(BUILD) -gdwarf-4 -gsplit-dwarf -fdebug-prefix-map=$(@D)=/nowhere
	cd $(@D) && dwp -o prog.dwp *.dwo && rm *.dwo

$(BUILDS)/dwz/prog:
	$(BUILD)
	cd $(@D) && cp prog twin && dwz -m shared -M shared prog twin && rm twin

$(BUILDS)/dropped: progs/builds/dropped.c
	mkdir -p $(@D)
	$(CC) -g -nostdlib -static-pie -fno-stack-protector -ffunction-sections -Wl,--gc-sections \
		$(abspath $<) -o $@

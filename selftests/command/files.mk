# SPDX-License-Identifier: GPL-2.0
# What the tests of the command and the library need beside themselves.

$(OUTPUT)/progs/refusals: $(LIB)
$(OUTPUT)/progs/refusals: PROG_LIBS = $(LIB)
$(OUTPUT)/progs/stepped $(OUTPUT)/progs/stepped32: PROG_FLAGS += -static

$(addprefix $(OUTPUT)/progs/,crash crowd job requests stop): PROG_FLAGS += -static

$(OUTPUT)/incident_test.sh: | $(OUTPUT)/progs/crash.c
$(OUTPUT)/progs/crash.c: progs/crash.c
	cp $< $@

.PHONY: $(OUTPUT)/library $(OUTPUT)/release $(OUTPUT)/make-today.txt

# The install rule leaves out *.a, so the archive goes by another name.
$(OUTPUT)/library_test.sh: | $(OUTPUT)/library
$(OUTPUT)/library:
	$(MAKE) -C ../tools/lib O=$(OUTPUT)/lib/libsoftpt DESTDIR=$@ PREFIX=/opt/softpt install
	mv $@/opt/softpt/lib/libsoftpt.a $@/archive
	cp command/library/client.c $@

$(OUTPUT)/promises_test.sh: | $(OUTPUT)/release $(OUTPUT)/make-today.txt $(OUTPUT)/progs/refusals
$(OUTPUT)/release:
	cp -rT command/release $@

.PHONY: $(OUTPUT)/format2
$(OUTPUT)/command_code_test.sh: | $(OUTPUT)/format2
$(OUTPUT)/format2:
	cp -rT command/format2 $@

$(OUTPUT)/make-today.txt:
	env -u MAKEFLAGS bash -O extglob -ec '. command/release/survey.sh; survey_make ..' >$@

$(OUTPUT)/progs/counting: $(LIB)
$(OUTPUT)/progs/counting: PROG_LIBS = $(LIB)
$(OUTPUT)/progs/counting $(OUTPUT)/progs/generate: PROG_FLAGS += -static

$(OUTPUT)/command_job_test.sh: | $(OUTPUT)/progs/job_dynamic
$(OUTPUT)/progs/job_dynamic: progs/job.c
	$(CC) $(PROG_FLAGS) $< -o $@

$(OUTPUT)/action_test.sh: | $(OUTPUT)/progs/gate.sh
$(OUTPUT)/progs/gate.sh: ../tools/action/gate.sh
	cp $< $@

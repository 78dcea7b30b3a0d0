# SPDX-License-Identifier: GPL-2.0
# "make help" lists the targets and settings.

MAKEFLAGS += --no-print-directory
# CMD is shell text: keep it from being expanded here or in a sub-make.
MAKEOVERRIDES :=
unexport CMD
export VM_COMMAND := $(value CMD)

BUILD := $(CURDIR)/build
JOBS ?= $(shell nproc)
SUBMAKE = $(MAKE) -s -j$(JOBS)

# A plain "make" builds for the running kernel if its headers are installed.
ifeq ($(KERNEL),)
KDIR ?= $(wildcard /lib/modules/$(shell uname -r)/build)
KERNEL := $(if $(shell grep -sx VERSION_CODENAME=bookworm /etc/os-release),6.12,newest)
endif
export KERNEL

.PHONY: all module guest-module tools selftests guest run shell demo test stress bench check \
	docs clean help
.NOTPARALLEL:

all: module

module: $(if $(KDIR),,guest-module)
	$(if $(KDIR),+@tools/module.sh "$(KDIR)")

guest-module: deps-build deps-vm
	+@kernel=$$(tools/vm/kernel.sh $(KERNEL)) && \
		tools/module.sh "$$kernel/build" $(BUILD)/$(KERNEL)

deps-%:
	@tools/deps.sh $*

tools: deps-build
	@for dir in $(dir $(wildcard tools/softpt/Makefile tools/examples/Makefile)); do \
		mkdir -p $(BUILD)/$$dir && $(SUBMAKE) -C $$dir O=$(BUILD)/$${dir%/} || exit; \
	done

selftests: deps-build deps-vm deps-test
	@$(SUBMAKE) -C selftests

guest: $(if $(filter 0,$(LOAD)),deps-vm,guest-module) tools

run: guest
	@test -n "$$VM_COMMAND" || { echo "usage: make run CMD='...'" >&2; exit 2; }
	@tools/vm/run.sh "$$VM_COMMAND"

shell: guest
	@tools/vm/run.sh

demo: guest-module
	@tools/vm/run.sh tools/vm/demo.sh

test: guest selftests
	@set -f; tools/vm/test.sh $(TESTS)

stress: export MINUTES ?= 1
stress: export CPUS ?= 4
stress: export THREADS ?= multi
stress: guest selftests
	@TIMEOUT=$${TIMEOUT:-$$((MINUTES * 60 + 900))} tools/vm/test.sh stress

bench: WHERE ?= guest
bench: export CPUS ?= 4
bench: deps-build deps-bench $(if $(filter host,$(WHERE)),,guest)
	@$(SUBMAKE) -C tools/bench O=$(BUILD)/tools/bench
	$(if $(filter host both,$(WHERE)),@tools/bench/bench.py $(ARGS))
	$(if $(filter guest both,$(WHERE)), \
		@TIMEOUT=$${TIMEOUT:-3600} tools/vm/run.sh 'tools/bench/bench.py $(ARGS)')

check: deps-build deps-vm deps-check
	@tools/check.sh $(CHECKS)

docs: deps-check
	@tools/check.sh docs

clean:
	rm -rf $(BUILD)

help:
	@sed '/SPDX/d' tools/help.txt

# SPDX-License-Identifier: GPL-2.0
# "make help" lists the targets and settings.

MAKEFLAGS += --no-print-directory
# CMD is shell text: keep it from being expanded here or in a sub-make.
MAKEOVERRIDES :=
unexport CMD
export VM_COMMAND := $(value CMD)

BUILD := $(CURDIR)/build
JOBS ?= $(shell nproc)
PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^PACKAGE_VERSION="\(.*\)"/\1/p' dkms.conf)
SUBMAKE = $(MAKE) -s $(if $(findstring jobserver,$(MAKEFLAGS)),,-j$(JOBS))

# A plain "make" builds for the running kernel if it has headers, else for the guest's.
FOR_HOST := $(or $(KDIR),$(if $(KERNEL),,$(wildcard /lib/modules/$(shell uname -r)/build)))
KDIR ?= /lib/modules/$(shell uname -r)/build
RELEASE = $(shell cut -d '"' -f 2 $(KDIR)/include/generated/utsrelease.h 2>/dev/null)
MODULE_DIR = $(BUILD)/$(RELEASE)
export KERNEL ?= $(if $(shell grep -sx VERSION_CODENAME=bookworm /etc/os-release),6.12,newest)

.PHONY: all module guest-module test-modules tools selftests guest test-programs run shell demo \
	test stress bench check docs install install-module install-tools install-lib \
	install-source deb clean help
.NOTPARALLEL:

all: $(if $(FOR_HOST),module,guest-module)
	@echo "Built build/$(if $(FOR_HOST),$(RELEASE),$(KERNEL))/softpt.ko"

module:
	+@tools/module.sh $(KDIR) $(MODULE_DIR)

guest-module: deps-build deps-vm
	+@kernel=$$(tools/vm/kernel.sh $(KERNEL)) && \
		tools/module.sh "$$kernel/build" $(BUILD)/$(KERNEL)

test-modules: deps-build deps-vm
	+@kernel=$$(tools/vm/kernel.sh $(KERNEL)) && \
		selftests/modules/build.sh "$$kernel/build" $(BUILD)/$(KERNEL)/test-modules

# A test may have a group of packages of its own name. This also refuses a wrong TESTS= early.
deps-selected: deps-vm
	@set -f; tests=$$(tools/vm/test.py --list $(TESTS)) && \
		tools/deps.sh $$(echo "$$tests" | cut -d ' ' -f 2)

deps-%:
	@tools/deps.sh $*

tools: deps-build
	+@for dir in tools/lib tools/softpt tools/examples; do \
		mkdir -p $(BUILD)/$$dir && $(SUBMAKE) -C $$dir O=$(BUILD)/$$dir || exit; \
	done

selftests: deps-build deps-vm deps-test
	+@$(SUBMAKE) -C selftests

guest: $(if $(filter 0,$(LOAD)),deps-vm,guest-module) tools

run: guest
	@test -n "$$VM_COMMAND" || { echo "usage: make run CMD='...'" >&2; exit 2; }
	@tools/vm/run.sh "$$VM_COMMAND"

shell: guest
	@tools/vm/run.sh

demo: guest
	@tools/vm/run.sh tools/vm/demo.sh

test-programs: deps-selected guest test-modules selftests

test: test-programs
	@set -f; MAKEFLAGS= tools/vm/test.py $(TESTS)

stress: export MINUTES ?= 1
stress: export THREADS ?= multi
stress: guest selftests
	@TIMEOUT=$${TIMEOUT:-$$((MINUTES * 60 + 900))} tools/vm/test.py stress

bench: WHERE ?= targets
bench: deps-build deps-bench deps-runtimes \
	$(if $(filter machine,$(WHERE)),tools,$(if $(filter host,$(WHERE)),,guest))
	+@$(SUBMAKE) -C tools/bench O=$(BUILD)/tools/bench
	$(if $(filter targets,$(WHERE)),@tools/bench/targets.py $(ARGS))
	$(if $(filter host both,$(WHERE)),@tools/bench/bench.py $(ARGS))
	$(if $(filter machine,$(WHERE)),@tools/bench/machine.sh $(ARGS))
	$(if $(filter guest both,$(WHERE)), \
		@TIMEOUT=$${TIMEOUT:-3600} tools/vm/run.sh 'tools/bench/bench.py $(ARGS)')
	$(if $(filter report,$(WHERE))$(if $(ARGS),,$(filter targets,$(WHERE))), \
		@TIMEOUT=$${TIMEOUT:-3600} tools/bench/decoding.py $(ARGS))

check: deps-build deps-vm deps-check
	@MAKEFLAGS= tools/check.sh $(CHECKS)

docs: deps-check
	@tools/check.sh docs

install: install-module install-tools install-lib

install-module: module
	install -D -m 644 -t $(DESTDIR)/lib/modules/$(RELEASE)/extra $(MODULE_DIR)/softpt.ko
	$(if $(DESTDIR),,depmod -a $(RELEASE))

install-tools: tools
	@$(MAKE) -C tools/softpt O=$(BUILD)/tools/softpt PREFIX=$(PREFIX) install

install-lib: tools
	@$(MAKE) -C tools/lib O=$(BUILD)/tools/lib PREFIX=$(PREFIX) install

install-source:
	@find dkms.conf Kbuild driver -type f \( -name '*.[chS]' -o -name '*.mk' -o ! -path '*/*' \) -exec \
		install -D -m 644 {} $(DESTDIR)$(PREFIX)/src/softpt-$(VERSION)/{} \;

deb: deps-build deps-deb
	@tools/deb.sh

clean:
	rm -rf $(BUILD)

help:
	@sed '/SPDX/d' tools/help.txt

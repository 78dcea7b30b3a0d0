# SPDX-License-Identifier: GPL-2.0
obj-m := softpt.o

include $(src)/driver/compat/features.mk
include $(src)/driver/core/objects.mk

# Each line uses only those before it.
softpt-y := $(addprefix driver/, \
	$(addprefix core/, $(softpt-core)) \
	$(addprefix compat/, anon_page.o kernel_text.o perf_buffer.o perf_overflow.o \
			     pmu_context.o task_work.o) \
	params.o stats.o \
	$(addprefix feed/, pipe.o feed.o chunk.o) \
	$(addprefix mm/, account.o gate.o \
		$(addprefix source/, changes.o watch.o anon.o pages.o segments.o refresh.o read.o) \
		$(addprefix cache/, size.o log_fault.o area.o contexts.o mapping.o) \
		$(addprefix process/, peer.o table.o teardown.o expiry.o owner.o reuse.o notifier.o \
				      shrinker.o create.o remap.o lease.o prepare.o) \
		init.o) \
	$(addprefix engine/, dispatch.o task_work.o fetch.o retire.o eligible.o xol.o vdso.o \
			     step.o cached.o ptwrite.o code.o signal_defer.o pkey.o \
			     overhead.o slowpath.o boundary.o \
			     kernel_step.o kernel_call.o hooks.o init.o) \
	$(addprefix pmu/, access.o context_ref.o format.o observer.o \
			  reader.o aux_buffer.o aux_writer.o pt_config.o pt_filter.o pt_kernel.o \
			  pt_client.o pt.o \
			  history.o branch_stack.o sample.o count_config.o count_client.o \
			  count.o) \
	main.o)

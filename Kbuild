# SPDX-License-Identifier: GPL-2.0
obj-m := softpt.o

include $(src)/driver/core/objects.mk

softpt-y := $(addprefix driver/, \
	main.o stats.o \
	$(addprefix core/, $(softpt-core)) \
	$(addprefix engine/, area.o boundary.o fetch.o hooks.o ptwrite.o source.o space.o \
			     step.o timers.o translate.o work.o) \
	$(addprefix pmu/, aux.o count.o lodger.o observer.o pt.o pt_config.o pt_filter.o sample.o))

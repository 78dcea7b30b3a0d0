# SPDX-License-Identifier: GPL-2.0
obj-m := softpt.o

softpt-y := $(addprefix driver/, \
	main.o flow.o stats.o \
	$(addprefix x86/, access.o class.o decode.o eval.o evex.o) \
	$(addprefix trace/, buffer.o encoder.o timing.o) \
	$(addprefix translate/, cache.o emit.o link.o log.o packets.o path.o profile.o \
				state.o summary.o) \
	$(addprefix engine/, area.o boundary.o fetch.o hooks.o ptwrite.o source.o space.o \
			     step.o timers.o translate.o work.o) \
	$(addprefix pmu/, count.o lodger.o observer.o pt.o pt_config.o pt_filter.o sample.o))

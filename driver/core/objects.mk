# SPDX-License-Identifier: GPL-2.0
# The pure core, which the module, the unit tests and the benchmark all link.
softpt-core := \
	$(addprefix x86/, access.o class.o decode.o eval.o evex.o regs.o) \
	$(addprefix flow/, branches.o counts.o flow.o log.o raw_codes.o) \
	$(addprefix pt/, drain.o encoder.o sink.o strings.o timing.o) \
	$(addprefix jit/, ahead.o cache.o config.o countdown.o emit.o exits.o frames.o link.o \
			  pages.o path.o profile.o state.o summary.o translate.o ways.o window.o)

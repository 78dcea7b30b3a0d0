# SPDX-License-Identifier: GPL-2.0
# The pure core, which the module, the unit tests and the benchmark all link.
softpt-core := \
	$(addprefix x86/, access.o class.o decode.o eval.o evex.o regs.o skim.o) \
	$(addprefix flow/, branches.o counts.o flow.o log.o raw_codes.o) \
	$(addprefix pt/, drain.o encoder.o sink.o strings.o timing.o) \
	$(addprefix jit/, ahead.o asm.o attach.o block.o cache.o config.o countdown.o emit.o \
			  enter.o exits.o format_log.o format_strings.o format_tally.o frames.o \
			  jump_table.o leave.o link.o lookup.o marks.o memory.o operands.o pages.o \
			  path.o profile.o promote.o rep.o summary.o tier.o translate.o window.o)

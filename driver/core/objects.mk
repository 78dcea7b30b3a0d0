# SPDX-License-Identifier: GPL-2.0
# The pure core, which the module, the unit tests and the benchmark all link.
softpt-core := \
	$(addprefix x86/, access.o class.o decode.o eval.o evex.o) \
	$(addprefix flow/, flow.o) \
	$(addprefix pt/, encoder.o timing.o) \
	$(addprefix jit/, cache.o emit.o link.o log.o packets.o path.o profile.o state.o summary.o)

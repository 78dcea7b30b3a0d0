// SPDX-License-Identifier: GPL-2.0
#include "internal.h"

const char *softpt_strerror(int error)
{
	switch (error) {
	case -ENODEV:
		return "the softpt module is not loaded: sudo modprobe softpt";
	case -EACCES:
		return "no permission: kernel.perf_event_paranoid must be 2 or less, and the thread yours; tracing the kernel needs CAP_SYS_ADMIN";
	case -EPERM:
		return "over the locked-memory limit (raise 'ulimit -l'), or seccomp forbids perf events";
	case -EBUSY:
		return "the thread is being traced already; stop the other tracer";
	case -ENOBUFS:
		return "the buffer is too small";
	case -ENOMEM:
		return "out of memory; or beside hardware PT or BTS, a trace needs CAP_PERFMON";
	case -ENODATA:
		return "a part of the region ran unseen; see ENODATA in 'man libsoftpt'";
	case -EUSERS:
		return "no place for the counters: a CPU runs 128 at once, so stop some others";
	case -EXDEV:
		return "another thread or process opened this object; open one in each thread";
	case -E2BIG:
		return "an option needs a newer libsoftpt or kernel";
	case -EOPNOTSUPP:
		return "not supported on this machine, or by the module as it was loaded; see 'softpt doctor'";
	case -ERANGE:
		return "the TSC does not advance steadily; give this VM an invariant TSC";
	default:
		return strerror(-error);
	}
}

// SPDX-License-Identifier: GPL-2.0
/* softpt doctor: find what stands between this user and a trace. */
#include <cpuid.h>
#include <errno.h>
#include <glob.h>
#include <linux/capability.h>
#include <softpt/softpt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "advice.h"
#include "commands.h"
#include "finding.h"
#include "self_test.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/message.h"
#include "util/options.h"
#include "util/text.h"

#define OLDEST_KERNEL	"6.1"
#define SECURE_BOOT	"/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
#define CLOCKSOURCE	"/sys/devices/system/clocksource/clocksource0/current_clocksource"
#define ENGINE		"/sys/module/softpt/parameters/engine"
#define FULL_FLUSHES	"/sys/kernel/debug/softpt/full_flushes"

static struct utsname uts;
static struct softpt_pmu *pmu;
static bool loaded, quick;

static const struct option_spec options[] = {
	OPT_FLAG(0, "quick", &quick, "leave out the self-test"),
	{}
};

static void print_statuses(void)
{
	puts("\nThe exit status is 1 if a check says FAIL: 'softpt record' cannot work, or its\n"
	     "results would be wrong.  A 'note' limits only speed, other tools or large\n"
	     "recordings.");
}

static const struct command_line syntax = {
	.usage = "Usage: softpt doctor [OPTION]\n"
		 "Find what keeps this user from recording, or would have programs single-stepped,\n"
		 "and print the fix.  Then trace, count and sample a small program under both\n"
		 "engines, compare with the known answer, and print the slowdown.\n",
	.options = options,
	.more_help = print_statuses,
};

static size_t count_files(const char *pattern)
{
	glob_t matches;
	size_t count = glob(pattern, GLOB_BRACE, NULL, &matches) ? 0 : matches.gl_pathc;

	globfree(&matches);
	return count;
}

static bool module_installed(void)
{
	char *pattern = format("/lib/modules/%s/{extra,updates,updates/dkms}/softpt.ko*",
			       uts.release);
	bool found = count_files(pattern);

	free(pattern);
	return found;
}

static void check_module(void)
{
	if (loaded) {
		finding(OK, "module", "loaded; its PMU is %s", softpt_pmu_name(pmu));
	} else if (module_installed()) {
		finding(FAIL, "module", "installed but not loaded");
		print_fix("sudo modprobe softpt");
	} else {
		finding(FAIL, "module", "not loaded, and not installed for this kernel");
		print_fix("install softpt-dkms and linux-headers-$(uname -r)");
		print_fix("sudo modprobe softpt");
	}
}

static void check_kernel(void)
{
	if (strverscmp(uts.release, OLDEST_KERNEL) < 0) {
		finding(FAIL, "kernel", "%s is too old", uts.release);
		print_fix("boot Linux " OLDEST_KERNEL " or later");
	} else if (access(PARANOID_PATH, F_OK)) {
		finding(FAIL, "kernel", "%s has no perf events", uts.release);
		print_fix("boot a kernel built with CONFIG_PERF_EVENTS");
	} else {
		finding(OK, "kernel", "%s", uts.release);
	}
}

static void check_vendor(void)
{
	u32 leaves, name[4] = {};
	const char *vendor = (const char *)name;

	__cpuid(0, leaves, name[0], name[2], name[1]);
	if (!strcmp(vendor, "GenuineIntel")) {
		finding(OK, "CPU vendor", "%s", vendor);
		return;
	}
	finding(NOTE, "CPU vendor", "%s: stock perf and gdb expect PT only on Intel", vendor);
	print_fix("record with 'softpt record' or 'softpt perf record'");
	print_fix("in gdb, first 'set record btrace cpu none'");
}

/* Opens and maps the smallest trace. */
static int try_to_trace(void)
{
	struct softpt_ring_opts opts = { sizeof(opts), 4 * KIB, 4 * KIB, 0 };
	struct softpt_ring *ring = NULL;
	struct perf_event_attr attr;
	int fd, err;

	softpt_event_init(&attr, sizeof(attr), softpt_pmu_type(pmu), SOFTPT_PT | SOFTPT_BRANCH);
	fd = softpt_event_open(&attr, 0, -1, -1);
	if (fd < 0)
		return fd;
	err = softpt_ring_open(fd, &opts, &ring);
	softpt_ring_close(ring);
	close(fd);
	return err;
}

static void check_tracing(long level)
{
	int err = loaded ? try_to_trace() : 0;

	if (!err) {
		finding(OK, "permission", "perf_event_paranoid is %ld; this user can trace", level);
	} else if (err == -ENOMEM) {
		finding(FAIL, "permission", "the driver refuses this user a trace buffer");
		print_fix(PERFMON_FIX);
	} else {
		finding(FAIL, "permission", "cannot trace: %s", softpt_strerror(err));
	}
}

/* Returns whether this user may open events.  Capabilities and seccomp matter too, so try. */
static bool check_permission(void)
{
	long level = read_long(PARANOID_PATH, 0);
	struct perf_event_attr attr;
	int fd;

	softpt_event_init(&attr, sizeof(attr), PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	fd = softpt_event_open(&attr, 0, -1, -1);
	if (fd >= 0) {
		close(fd);
		check_tracing(level);
	} else if (fd == -EACCES && level > PARANOID_MAX) {
		finding(FAIL, "permission", "perf_event_paranoid is %ld, so only root can trace",
			level);
		print_fix(PARANOID_FIX);
	} else {
		finding(FAIL, "permission", "perf_event_open is refused: %s", strerror(-fd));
		print_fix("allow it in the seccomp or LSM policy; give a container CAP_PERFMON");
	}
	return fd >= 0;
}

static void check_clock(bool permitted)
{
	char *line = read_line(CLOCKSOURCE);
	const char *source = line ?: "unknown";
	struct softpt_clock *clock = NULL;

	if (!permitted) {
		finding(NOTE, "clock", "%s; cannot tell more without permission", source);
	} else if (!softpt_clock_open(SOFTPT_CLOCK_PERF, &clock)) {
		finding(OK, "clock", "%s; perf can convert trace time", source);
	} else {
		finding(NOTE, "clock", "%s; 'perf record' gets no TSC conversion", source);
		print_fix("record with 'softpt record', which measures its own");
		print_fix("or boot with 'no-kvmclock tsc=reliable'");
	}
	softpt_clock_close(clock);
	free(line);
}

/* Root in a container usually lacks CAP_IPC_LOCK. */
static bool may_lock_memory(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	return !syscall(SYS_capget, &header, sets) && sets->effective & CAP_TO_MASK(CAP_IPC_LOCK);
}

/* perf_mmap() gives an allowance for each CPU that is online, but each present one has buffers. */
static void check_locked_memory(void)
{
	u64 allowance = read_long("/proc/sys/kernel/perf_event_mlock_kb", 0) * KIB, per_cpu;
	u64 online = sysconf(_SC_NPROCESSORS_ONLN);
	struct rlimit limit;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (may_lock_memory() || limit.rlim_cur == RLIM_INFINITY ||
	    read_long(PARANOID_PATH, 0) < 0) {
		finding(OK, "locked memory", "no limit");
		return;
	}
	per_cpu = (allowance * online + limit.rlim_cur) /
		  max_u64(count_files("/sys/devices/system/cpu/cpu[0-9]*"), online);
	if (per_cpu > DEFAULT_BUFFER) {
		finding(OK, "locked memory", "%s for each CPU", bytes_text(per_cpu).s);
		return;
	}
	finding(per_cpu > SMALLEST_BUFFERS ? NOTE : FAIL, "locked memory",
		"%s for each CPU is too little for the default trace buffer",
		bytes_text(per_cpu).s);
	print_fix(MEMLOCK_FIX);
}

static bool secure_boot(void)
{
	FILE *file = fopen(SECURE_BOOT, "re");
	u8 value[5] = {};	/* four bytes of attributes come first */
	bool on;

	if (!file)
		return false;
	on = fread(value, sizeof(value), 1, file) && value[4];
	fclose(file);
	return on;
}

static void check_signing(void)
{
	char *lockdown = read_line("/sys/kernel/security/lockdown");
	char *enforce = read_line("/sys/module/module/parameters/sig_enforce");
	bool forced = (lockdown && !strstr(lockdown, "[none]")) || (enforce && *enforce == 'Y');
	bool on = secure_boot();
	const char *state = on ? "on" : "off";

	if (!on && !forced) {
		finding(OK, "Secure Boot", "off");
	} else if (loaded) {
		finding(OK, "Secure Boot", "%s; the kernel accepts the module's signature", state);
	} else {
		finding(FAIL, "Secure Boot", "%s; the kernel loads only signed modules", state);
		print_fix("enrol DKMS's key and reboot: sudo mokutil --import /var/lib/dkms/mok.pub");
		print_fix("on Ubuntu the key is /var/lib/shim-signed/mok/MOK.der");
	}
	free(lockdown);
	free(enforce);
}

/* Whether a line of the file starts with @key and has @word. */
static bool file_lists(const char *path, const char *key, const char *word)
{
	FILE *file = fopen(path, "re");
	bool found = false;
	char *line = NULL;
	size_t room = 0;

	if (!file)
		return false;
	while (!found && getline(&line, &room, file) > 0)
		found = !strncmp(line, key, strlen(key)) && strstr(line, word);
	free(line);
	fclose(file);
	return found;
}

/* This program may be built without shadow stacks, so look at its shell and at init too. */
static bool shadow_stacks_in_use(void)
{
	const char *tunables = getenv("GLIBC_TUNABLES") ?: "";
	const pid_t pids[] = { getpid(), getppid(), 1 };
	bool found;

	if (strstr(tunables, "-SHSTK"))
		return false;
	found = strstr(tunables, "SHSTK") && file_lists("/proc/cpuinfo", "flags", "user_shstk");
	for (size_t i = 0; !found && i < ARRAY_SIZE(pids); i++) {
		char *path = format("/proc/%d/status", pids[i]);

		found = file_lists(path, "x86_Thread_features:", "shstk");
		free(path);
	}
	return found;
}

static void check_stepping(void)
{
	if (file_lists(ENGINE, "step", "")) {
		finding(NOTE, "stepping", "the module's engine is step, which is very slow");
		print_fix("echo translate | sudo tee " ENGINE);
	}
	if (shadow_stacks_in_use()) {
		finding(NOTE, "stepping", "programs have shadow stacks, and so are single-stepped");
		print_fix(SHSTK_FIX);
	}
	if (read_long("/sys/fs/selinux/enforce", 0)) {
		finding(NOTE, "stepping", "SELinux is enforcing: a confined program may be single-stepped");
		print_fix(SELINUX_FIX);
	}
}

/* Only root can read the machine's total.  Other users are warned by softpt record. */
static void check_cache(void)
{
	u64 flushes = read_long(FULL_FLUSHES, 0);
	char *fix;

	if (flushes < THRASHING_FLUSHES)
		return;
	finding(NOTE, "code cache", "programs have thrashed it: %s flushes since loading",
		count_text(flushes).s);
	fix = cache_mb_fix();
	print_fix(fix);
	free(fix);
}

int doctor_main(int argc, char **argv)
{
	char **operands = parse_command_line(argv, &syntax);

	if (*operands)
		die_usage("unexpected argument '%s'", *operands);
	/* The self-test forks, so nothing may be left in the buffer. */
	setlinebuf(stdout);
	uname(&uts);
	loaded = !softpt_pmu_open(SOFTPT_PMU_TRACE, &pmu);

	check_module();
	check_kernel();
	check_vendor();
	check_clock(check_permission());
	check_locked_memory();
	check_signing();
	check_stepping();
	check_cache();
	if (!quick && !anything_failed())
		self_test();
	return anything_failed() ? EXIT_FAILURE : EXIT_SUCCESS;
}

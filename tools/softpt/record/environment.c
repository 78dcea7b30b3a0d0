// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>
#include <sys/personality.h>

#include "environment.h"
#include "util/alloc.h"
#include "util/message.h"
#include "util/preload.h"

/* What a command needs in order to find its programs, libraries and files. */
static const char *const kept[] = {
	"PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", "LD_PRELOAD", "GLIBC_TUNABLES",
	"PYTHONPATH", "VIRTUAL_ENV", "NODE_PATH", "JAVA_HOME", "CLASSPATH", "PERL5LIB",
};

static const char *const fixed[] = {
	"LD_BIND_NOW=1", "PYTHONHASHSEED=0", "PERL_HASH_SEED=0",
	/* Or else the first run compiles the modules, and the second finds them compiled. */
	"PYTHONDONTWRITEBYTECODE=1",
};

/* Lists the variables in one order, whichever the shell had, since getenv() searches in it. */
static char *keep_only_needed(void)
{
	char *values[ARRAY_SIZE(kept)], *names = format("%s", "");

	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		values[i] = getenv(kept[i]) ? format("%s=%s", kept[i], getenv(kept[i])) : NULL;
	clearenv();
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
		if (values[i]) {
			putenv(values[i]);
			names = format("%s%s%s", names, *names ? ", " : " but for ", kept[i]);
		}
	}
	return names;
}

void environment_make_repeatable(bool quiet)
{
	char *names = keep_only_needed(), *settings = format("%s", "");

	if (personality(personality(0xffffffff) | ADDR_NO_RANDOMIZE) < 0)
		die("cannot turn off random addresses: %m; %s",
		    "allow personality() in the container's seccomp profile");
	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++) {
		putenv((char *)fixed[i]);
		settings = format("%s %s", settings, fixed[i]);
	}
	preload_library("fixed-seeds.so");
	if (quiet)
		return;
	say("repeatable: addresses are not randomised, and the environment is empty%s", names);
	say("repeatable: set%s, and preloaded fixed-seeds.so for Rust's hash seeds", settings);
}

/* The user's own options go last, so that they win. */
static void prepend_options(const char *name, const char *options)
{
	const char *old = getenv(name);

	setenv(name, old ? format("%s %s", options, old) : options, 1);
}

/* Each runtime then writes /tmp/perf-PID.map; see perf_maps.h. */
void environment_add_runtime_names(void)
{
	setenv("PYTHONPERFSUPPORT", "1", 1);
	/* Plain --perf-basic-prof would leave a log file in the working directory. */
	prepend_options("NODE_OPTIONS",
			"--perf-basic-prof-only-functions --interpreted-frames-native-stack");
	prepend_options("JAVA_TOOL_OPTIONS",
			"-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit");
	/* A JVM older than 17 lacks that option, and would refuse to start. */
	prepend_options("JAVA_TOOL_OPTIONS", "-XX:+IgnoreUnrecognizedVMOptions");
}

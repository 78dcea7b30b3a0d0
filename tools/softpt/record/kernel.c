// SPDX-License-Identifier: GPL-2.0
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "advice.h"
#include "events.h"
#include "kernel.h"
#include "save.h"
#include "util/message.h"

#define KALLSYMS	"/proc/kallsyms"
#define KCORE		"/proc/kcore"

static bool has_capability(int which)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	return !syscall(SYS_capget, &header, sets) &&
	       (sets[CAP_TO_INDEX(which)].effective & CAP_TO_MASK(which));
}

/* A line for each, with its name and address.  This is far quicker than the list of symbols. */
static char *list_modules(void)
{
	FILE *modules = fopen("/proc/modules", "re");
	char *line = NULL, *list;
	size_t room, size;
	FILE *out = must(open_memstream(&list, &size));

	fputc('\n', out);
	while (modules && getline(&line, &room, modules) > 0) {
		const char *address = strstr(line, " 0x") ?: " ";

		fprintf(out, "%.*s %llx\n", (int)strcspn(line, " "), line, strtoull(address, NULL, 16));
	}
	if (modules)
		fclose(modules);
	free(line);
	fclose(out);
	return list;
}

/* Ends the command, with the fix, unless the kernel can be traced and copied. */
void kernel_open(struct kernel_copy *kernel, const struct softpt_pmu *pmu)
{
	uint64_t user_only = 1;

	softpt_pmu_read(pmu, "caps/user_only", &user_only);
	if (user_only)
		die("--kernel needs the module to be loaded with kernel=1: " KERNEL_FIX);
	if (!has_capability(CAP_SYS_ADMIN))
		die(KERNEL_NEEDS_ROOT);

	if (!kcore_open(&kernel->memory, KCORE))
		die("cannot read the kernel's code from " KCORE ": %m; %s",
		    errno == ENOENT ? "boot a kernel built with CONFIG_PROC_KCORE" :
				      "that needs root with CAP_SYS_RAWIO, and no lockdown");
	kernel->modules = list_modules();
	if (!kallsyms_read(&kernel->symbols, KALLSYMS))
		die("cannot read " KALLSYMS ": %m; boot a kernel built with CONFIG_KALLSYMS");
	if (!kernel->symbols.texts.len)
		die(KALLSYMS " hides its addresses: sudo sysctl kernel.kptr_restrict=1, %s",
		    "and keep CAP_SYSLOG");
}

/* Returns false, with errno set, if the code cannot be read. */
static bool save_texts(struct sink *sink, const char *folder, const struct kcore *memory,
		       const struct kallsyms *symbols)
{
	char *kcore = format("%s/kcore", folder), *kallsyms = format("%s/kallsyms", folder);
	size_t size;
	void *copy = kcore_copy(memory, symbols->texts.at, symbols->texts.len, &size);
	bool copied = copy;

	if (copied) {
		save_bytes(sink, kcore, copy, size);
		save_bytes(sink, kallsyms, symbols->file, symbols->size);
	}
	free(copy);
	free(kcore);
	free(kallsyms);
	return copied;
}

/* Its size is 0 if the running kernel has none. */
struct build_id kernel_build_id(void)
{
	int fd = open("/sys/kernel/notes", O_RDONLY | O_CLOEXEC);
	struct build_id id = {};
	char notes[4096];
	ssize_t size = read(fd, notes, sizeof(notes));
	Elf64_Nhdr note;

	for (ssize_t at = 0, name, data; at + (ssize_t)sizeof(note) <= size;
	     at = data + ROUND_UP(note.n_descsz, 4)) {
		memcpy(&note, notes + at, sizeof(note));
		name = at + sizeof(note);
		data = name + ROUND_UP(note.n_namesz, 4);
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    note.n_descsz <= BUILD_ID_MAX && data + note.n_descsz <= size &&
		    !memcmp(notes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU))) {
			id.size = note.n_descsz;
			memcpy(id.bytes, notes + data, id.size);
		}
	}
	if (fd >= 0)
		close(fd);
	return id;
}

/* With this mapping, stock perf decodes from /proc/kcore for as long as this kernel runs. */
static void describe_image(struct sink *sink, const struct kernel_text *image)
{
	struct {
		struct perf_event_header header;
		u32 pid, tid;
		u64 start, size, symbol;
		char path[24];
		struct sample_id id;
	} mapping = {
		.header = { PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL, sizeof(mapping) },
		.pid = -1,
		.start = image->start,
		.size = image->end - image->start,
		.symbol = image->start,
		.path = PERF_KERNEL_NAME "_text",
	};

	sink_records(sink, &mapping, sizeof(mapping));
}

/* The events that report patches must be on by now, and the trace not yet. */
void kernel_save(struct kernel_copy *kernel, struct sink *sink)
{
	describe_image(sink, kernel->symbols.texts.at);
	if (!save_texts(sink, SAVED_KERNEL, &kernel->memory, &kernel->symbols))
		die("cannot read the kernel's code from " KCORE ": %m");
}

static bool has_new_module(const char *before)
{
	char *now = list_modules();
	bool found = false;

	for (char *line = now, *end; !found && (end = strchr(line + 1, '\n')); line = end)
		found = !memmem(before, strlen(before), line, end + 1 - line);
	free(now);
	return found;
}

static bool is_saved(const struct kernel_copy *kernel, const struct kernel_text *text)
{
	vector_each(saved, &kernel->symbols.texts)
		if (saved->start == text->start && !strcmp(saved->owner, text->owner))
			return true;
	return false;
}

/* Saves the modules that were loaded meanwhile, as by the first socket() of some family. */
void kernel_finish(struct kernel_copy *kernel, struct sink *sink)
{
	struct kallsyms now;
	size_t kept = 0;

	if (!has_new_module(kernel->modules))
		return;
	if (kallsyms_read(&now, KALLSYMS)) {
		vector_each(text, &now.texts)
			if (!is_saved(kernel, text))
				now.texts.at[kept++] = *text;
		now.texts.len = kept;
		if (save_texts(sink, SAVED_LATE_MODULES, &kernel->memory, &now))
			return;
	}
	say("cannot save the modules that were loaded meanwhile: %m; their code will not decode");
}

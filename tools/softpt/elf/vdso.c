// SPDX-License-Identifier: GPL-2.0
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "maps.h"
#include "util/alloc.h"
#include "vdso.h"

static int memory_file(const void *bytes, ssize_t size)
{
	int fd = memfd_create("softpt", MFD_CLOEXEC);

	if (fd >= 0 && write(fd, bytes, size) != size) {
		close(fd);
		return -1;
	}
	return fd;
}

static int copy_mapping(pid_t pid, const struct code_mapping *mapping)
{
	char *path = format("/proc/%d/mem", pid);
	ssize_t size = mapping->end - mapping->start;
	int memory = open(path, O_RDONLY | O_CLOEXEC), copy = -1;
	void *bytes = zalloc(size);

	if (memory >= 0) {
		if (pread(memory, bytes, size, mapping->start) == size)
			copy = memory_file(bytes, size);
		close(memory);
	}
	free(bytes);
	free(path);
	return copy;
}

static int copy_vdso(pid_t pid)
{
	struct code_mapping mapping;
	FILE *maps = maps_open(pid);
	int copy = -1;

	if (!maps)
		return -1;
	while (copy < 0 && maps_next(maps, &mapping))
		if (!strcmp(mapping.path, VDSO_NAME))
			copy = copy_mapping(pid, &mapping);
	fclose(maps);
	return copy;
}

/* Only a 32-bit process has the 32-bit vDSO.  Load an empty one, which never gets to run. */
static int copy_vdso32(void)
{
	static const struct {
		Elf32_Ehdr header;
		Elf32_Phdr segment;
	} program = {
		{
			.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB },
			.e_type = ET_EXEC,
			.e_machine = EM_386,
			.e_entry = MIB,
			.e_phoff = sizeof(Elf32_Ehdr),
			.e_phentsize = sizeof(Elf32_Phdr),
			.e_phnum = 1,
		},
		{ .p_type = PT_LOAD, .p_vaddr = MIB, .p_filesz = 1, .p_memsz = 1, .p_flags = PF_R },
	};
	int fd = memory_file(&program, sizeof(program)), copy = -1, status;
	pid_t child;

	if (fd < 0)
		return -1;
	child = fork();
	if (!child) {
		if (!ptrace(PTRACE_TRACEME, 0, NULL, NULL))
			fexecve(fd, (char *[]){ "softpt", NULL }, environ);
		_exit(EXIT_FAILURE);
	}
	close(fd);
	if (child > 0 && waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
		copy = copy_vdso(child);
		kill(child, SIGKILL);
		waitpid(child, NULL, 0);
	}
	return copy;
}

/* A name by which to open a copy of the vDSO that a process has at @mapped_at. */
const char *vdso_path(u64 mapped_at)
{
	static __thread char *paths[2];
	bool wide = mapped_at >> 32;

	if (!paths[wide])
		paths[wide] = format("/proc/self/fd/%d",
				     wide ? copy_vdso(getpid()) : copy_vdso32());
	return paths[wide];
}

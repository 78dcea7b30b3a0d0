// SPDX-License-Identifier: GPL-2.0
/* libelf is of no use here: it reads or maps a whole file, and /proc/kcore has petabytes. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kcore.h"

static bool read_at(int fd, void *bytes, size_t size, u64 offset)
{
	for (ssize_t got; size; size -= got, bytes += got, offset += got) {
		errno = ENOEXEC;
		got = pread(fd, bytes, size, offset);
		if (got <= 0)
			return false;
	}
	return true;
}

static bool read_segments(struct kcore *kcore)
{
	Elf64_Phdr segment;
	Elf64_Ehdr header;

	if (!read_at(kcore->fd, &header, sizeof(header), 0) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) || header.e_phentsize != sizeof(segment))
		return false;
	for (int i = 0; i < header.e_phnum; i++) {
		if (!read_at(kcore->fd, &segment, sizeof(segment), header.e_phoff + i * sizeof(segment)))
			return false;
		if (segment.p_type == PT_LOAD)
			*vector_push(&kcore->segments) = (struct kcore_segment){
				segment.p_vaddr, segment.p_filesz, segment.p_offset };
	}
	return true;
}

/* Returns false with errno set; ENOEXEC means that @path is no such file. */
bool kcore_open(struct kcore *kcore, const char *path)
{
	struct stat status;
	int error;

	*kcore = (struct kcore){ .fd = -1 };
	if (stat(path, &status))
		return false;
	errno = ENOEXEC;
	if (S_ISREG(status.st_mode))
		kcore->fd = open(path, O_RDONLY | O_CLOEXEC);
	if (kcore->fd >= 0 && read_segments(kcore))
		return true;
	error = errno;
	kcore_close(kcore);
	errno = error;
	return false;
}

void kcore_close(struct kcore *kcore)
{
	if (kcore->fd >= 0)
		close(kcore->fd);
	free(kcore->segments.at);
}

/* As much of @text, from its start on, as the file has.  The size is 0 if that is nothing. */
struct kcore_segment kcore_find(const struct kcore *kcore, const struct kernel_text *text)
{
	vector_each(segment, &kcore->segments) {
		u64 skip = text->start - segment->address;

		if (skip < segment->size)
			return (struct kcore_segment){
				text->start, min_u64(segment->size - skip, text->end - text->start),
				segment->offset + skip };
	}
	return (struct kcore_segment){};
}

/* A core file of @size bytes that has just these @texts; or NULL, with errno set. */
void *kcore_copy(const struct kcore *kcore, const struct kernel_text *texts, size_t count,
		 size_t *size)
{
	u64 at = sizeof(Elf64_Ehdr) + count * sizeof(Elf64_Phdr);
	Elf64_Phdr *segments;
	Elf64_Ehdr *header;

	*size = at;
	for (size_t i = 0; i < count; i++)
		*size += kcore_find(kcore, &texts[i]).size;
	header = zalloc(*size);
	segments = (Elf64_Phdr *)(header + 1);
	*header = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_CORE,
		.e_machine = EM_X86_64,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(*header),
		.e_ehsize = sizeof(*header),
		.e_phentsize = sizeof(*segments),
		.e_phnum = count,
	};
	for (size_t i = 0; i < count; at += segments[i++].p_filesz) {
		struct kcore_segment found = kcore_find(kcore, &texts[i]);

		segments[i] = (Elf64_Phdr){
			.p_type = PT_LOAD,
			.p_flags = PF_R | PF_X,
			.p_offset = at,
			.p_vaddr = found.address,
			.p_filesz = found.size,
			.p_memsz = found.size,
		};
		if (!read_at(kcore->fd, (u8 *)header + at, found.size, found.offset)) {
			free(header);
			return NULL;
		}
	}
	return header;
}

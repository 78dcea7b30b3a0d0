// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "elf/lookup.h"
#include "sites.h"
#include "record/target.h"
#include "util/message.h"
#include "../../../../driver/core/x86/insn.h"

/* How many functions a call is followed through, by their tail calls. */
#define MAX_BODIES	32
#define OPCODE_ADD	0x01

struct search {
	struct sites *sites;
	struct elf_file *file;
	DECLARE_VECTOR(struct symbol, bodies);
};

static void add_site(struct sites *sites, enum site_kind kind, u64 offset)
{
	/* Two probes on one instruction fire in no certain order. */
	for (int any = 0; any < SITE_KINDS; any++)
		vector_each(known, &sites->offsets[any])
			if (*known == offset)
				return;
	*vector_push(&sites->offsets[kind]) = offset;
}

/* Returns false if the exits of the code at @offset cannot be found. */
static bool follow(struct search *search, u64 offset)
{
	vector_each(body, &search->bodies)
		if (offset - body->offset < body->size)
			return true;
	vector_each(symbol, &search->file->symbols) {
		if (offset - symbol->offset < symbol->size && !symbol->stub &&
		    search->bodies.len < MAX_BODIES) {
			*vector_push(&search->bodies) = *symbol;
			return true;
		}
	}
	return false;
}

/* As compilers write them: through a table of addresses, or of distances that it adds. */
static bool is_switch(const struct spt_insn *jump, const struct spt_insn *before)
{
	if (jump->flags & SPT_INSN_MEM)
		return jump->base == SPT_NO_REG && jump->index != SPT_NO_REG;
	return !before->map && before->opcode == OPCODE_ADD && !(before->flags & SPT_INSN_MEM);
}

/* A probe inside an instruction would change it, so all of the body has to decode. */
static void find_exits(struct search *search, struct symbol body)
{
	bool wide = elf_getident(search->file->elf, NULL)[EI_CLASS] == ELFCLASS64;
	struct spt_insn insn = {}, before;
	struct sites *sites = search->sites;
	size_t size;
	const u8 *code = (const u8 *)elf_rawfile(search->file->elf, &size);

	if (!code || !body.size || body.offset > size || body.size > size - body.offset)
		die("'%s' has no size, so its returns cannot be found; leave out --slower-than",
		    sites->function);
	for (u64 at = body.offset, end = at + body.size; at < end; at += insn.len) {
		bool leaves;

		before = insn;
		if (spt_insn_decode(&insn, code + at, min_u64(end - at, SPT_INSN_MAX),
				    wide ? SPT_MODE_64 : SPT_MODE_32) < 0)
			die("'%s' has no instruction at offset %#llx; leave out --slower-than",
			    sites->function, at);
		if (insn.class == SPT_JMP || insn.class == SPT_JCC)
			leaves = !follow(search, at + insn.len + insn.imm) && insn.class == SPT_JMP;
		else
			leaves = insn.class == SPT_JMP_INDIRECT && !is_switch(&insn, &before);
		sites->jumps_away |= leaves;
		if (leaves || insn.class == SPT_RET)
			add_site(sites, SITE_EXIT, at);
	}
}

/* @spec is FUNCTION or FUNCTION@FILE, as in a filter.  @pid is the running process, or 0. */
void sites_find(struct sites *sites, const char *spec, const char *program, pid_t pid, bool exits)
{
	const char *at = strchrnul(spec, '@'), *name = *at ? at + 1 : program;
	int fd = pid && *at && *name == '/' ? target_open(pid, name) : -1;
	struct search search = { .sites = sites };
	struct symbols found;
	char *real = realpath(name, NULL);

	sites->function = must(strndup(spec, at - spec));
	if (fd < 0)
		fd = open(name, O_PATH | O_CLOEXEC);
	if (fd < 0)
		die("cannot look for '%s' in '%s': %m", sites->function, name);
	sites->path = target_fd_path(fd);
	search.file = elf_file_open(sites->path);
	if (!search.file)
		die("cannot read symbols from %s: %s", name,
		    errno == ENOEXEC ? "not an ELF file; use FUNCTION@FILE" : strerror(errno));
	search.file->name = real ?: name;

	found = lookup_functions(search.file, sites->function);
	/* An inlined copy has no return to time it by. */
	if (!found.len && !exits)
		found = lookup_inlined_entries(search.file, sites->function);
	vector_each(symbol, &found) {
		if (!symbol->cold)
			add_site(sites, SITE_ENTRY, symbol->offset);
		*vector_push(&search.bodies) = *symbol;
	}
	if (!found.len)
		die("%s has no function '%s'%s", real ?: name, sites->function,
		    lookup_advice(search.file, sites->function));
	free(found.at);
	for (size_t i = 0; exits && i < search.bodies.len; i++)
		find_exits(&search, search.bodies.at[i]);
	if (exits && !sites->offsets[SITE_EXIT].len)
		die("'%s' never returns, or only jumps elsewhere; leave out --slower-than",
		    sites->function);

	free(search.bodies.at);
	elf_file_close(search.file);
	free(real);
}

// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "decode/block.h"
#include "elf/kcore.h"
#include "elf/section.h"
#include "elf/symbols.h"
#include "image.h"
#include "util/message.h"

/* The image or a module.  Offsets in its binary count from its start, or are those in vmlinux. */
struct kernel_object {
	struct mapping mapping;
	u8 *bytes;		/* as patched so far */
};

static struct binary *binary_of(struct image *image, const struct kernel_text *text)
{
	struct binary *binary = zalloc(sizeof(*binary));

	binary->name = must(strdup(text->owner));
	binary->image = image;
	binary->kernel = true;
	if (!strcmp(text->owner, KERNEL_NAME))
		binary->build_id = binary_expected(image, PERF_KERNEL_NAME);
	for (size_t i = 0; i < text->count; i++) {
		const struct kernel_symbol *symbol = &text->symbols[i];

		if (!i || symbol->address > symbol[-1].address)
			*vector_push(&binary->parts) = (struct part){
				.offset = symbol->address - text->start, .symbol = symbol->name };
	}
	return binary;
}

static void add_copy(struct image *image, const char *kcore_path, const char *kallsyms_path)
{
	struct kallsyms symbols;
	struct contents file;
	struct kcore kcore;

	if (!kcore_path || !kallsyms_path || !kcore_open(&kcore, kcore_path))
		return;
	/* The mapping is private, so patches do not reach the file. */
	file = file_contents(kcore_path);
	if (file.size && !mprotect((void *)file.bytes, file.size, PROT_READ | PROT_WRITE) &&
	    kallsyms_read(&symbols, kallsyms_path)) {
		vector_each(text, &symbols.texts) {
			struct kcore_segment found = kcore_find(&kcore, text);

			if (found.size && found.offset < file.size)
				*vector_push(&image->kernel) = (struct kernel_object){
					{ found.address, min_u64(found.size, file.size - found.offset), 0,
					  { binary_of(image, text) } },
					(u8 *)file.bytes + found.offset };
		}
	}
	kcore_close(&kcore);
}

static char *path_in(struct image *image, const char *folder, const char *file, bool saved)
{
	char *name = format("%s/%s", folder, file), *path;

	if (!saved)
		return name;
	path = saved_path(&image->saved, SAVED_FILE, name, &(struct build_id){});
	free(name);
	return path;
}

static void add_folder(struct image *image, const char *folder, bool saved)
{
	char *kcore = path_in(image, folder, "kcore", saved);
	char *kallsyms = path_in(image, folder, "kallsyms", saved);

	add_copy(image, kcore, kallsyms);
	free(kcore);
	free(kallsyms);
}

/* Only once the trace gets there: perf's copy may have been made for a trace of user mode. */
static void load(struct image *image)
{
	if (image->kernel.loaded)
		return;
	image->kernel.loaded = true;
	add_folder(image, SAVED_KERNEL, true);
	add_folder(image, SAVED_LATE_MODULES, true);
	if (!image->kernel.len && image->kernel.perfs_folder)
		add_folder(image, image->kernel.perfs_folder, false);
}

/* "perf record --kcore" puts its copy beside the file "data". */
void kernel_expect(struct image *image, const char *recording)
{
	char *path = must(strdup(recording));

	if (!strcmp(basename(path), "data"))
		image->kernel.perfs_folder = format("%s/kcore_dir", dirname(path));
	free(path);
}

/* Takes the image's source lines from that file.  The code stays the copy's, which is patched. */
void kernel_use_vmlinux(struct image *image, const char *path)
{
	struct build_id id = binary_expected(image, PERF_KERNEL_NAME);
	struct elf_file *file = elf_file_open(path);
	struct mapping *vmlinux;
	GElf_Shdr text;

	if (!file)
		die("cannot read %s: %s", path, errno == ENOEXEC ? "not an ELF file" : strerror(errno));
	if (!kernel_is_known(image) ||
	    strcmp(image->kernel.at[0].mapping.binary->name, KERNEL_NAME))
		die("--vmlinux needs a recording of the kernel; make one with 'softpt record --kernel'");
	if (!id.size)
		die("the recording lacks the kernel's build ID, so %s cannot be checked; %s", path,
		    "record without --no-buildid");
	if (!build_id_equal(&id, &file->build_id) || !section_named(file->elf, ".text", &text))
		die("%s is not the kernel that was recorded; give the vmlinux of that build", path);
	elf_file_close(file);

	vmlinux = &image->kernel.at[0].mapping;
	vmlinux->offset = text.sh_offset;
	vmlinux->binary->path = must(strdup(path));
	vector_each(part, &vmlinux->binary->parts)
		part->offset += vmlinux->offset;
}

/* Whether the recording has a copy of the kernel that can be read. */
bool kernel_is_known(struct image *image)
{
	load(image);
	return image->kernel.len;
}

/* A later module may lie where an earlier one's last function was thought to reach. */
static const struct kernel_object *find(struct image *image, u64 address)
{
	load(image);
	for (size_t i = image->kernel.len; i--;)
		if (address - image->kernel.at[i].mapping.start < image->kernel.at[i].mapping.size)
			return &image->kernel.at[i];
	return NULL;
}

const struct mapping *kernel_mapping(struct image *image, u64 address)
{
	const struct kernel_object *piece = find(image, address);

	return piece ? &piece->mapping : NULL;
}

/* As space_code(). */
struct contents kernel_code(struct image *image, u64 address)
{
	const struct kernel_object *piece = find(image, address);
	u64 skip;

	if (!piece)
		return (struct contents){};
	skip = address - piece->mapping.start;
	return (struct contents){ piece->bytes + skip,
				  min_u64(piece->mapping.size - skip, BLOCK_MAX_SIZE) };
}

/* Returns whether any code that we have is different now. */
bool kernel_patch(struct image *image, const struct text_poke_record *poke)
{
	const struct kernel_object *piece = find(image, poke->address);
	const u8 *fresh = poke->bytes + poke->old_size;
	u64 skip;

	if (!piece || offsetof(struct text_poke_record, bytes) + poke->old_size + poke->new_size >
		      poke->header.size)
		return false;
	skip = poke->address - piece->mapping.start;
	memcpy(piece->bytes + skip, fresh, min_u64(poke->new_size, piece->mapping.size - skip));
	return poke->new_size;
}

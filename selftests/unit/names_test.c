// SPDX-License-Identifier: GPL-2.0
/* The names of functions: from symbols, from this program's own file, and from a JIT's lists. */
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "image/jit_names.h"
#include "unit.h"

#define PID		77
#define DUMP		"/nowhere/jit-77.dump"
#define JITDUMP_MAGIC	0x4a695444

static struct functions functions, full = { .full_names = true };
static struct image image = { .functions = &functions, .live = true };

#define expect_text(found, text) ({						\
	const char *__found = (found);						\
	expect(!strcmp(__found, text), "'%s', not '%s'", __found, text);	\
})

static struct function *named(struct functions *table, const char *symbol)
{
	return function_named(table, symbol, SIZE_MAX);
}

static void a_name_is_one_function_in_each_table(void)
{
	struct function *work = named(&functions, "work");

	expect(function_named(&functions, "workers", 4) == work, "a name has two functions");
	expect(named(&full, "work") != work, "two tables share a function");
	expect(function_inlined(&functions, "work") != work, "inlined copies are not apart");
	expect(function_in_kernel(&functions, "work", 4) != work, "the kernel's is not apart");
	expect_text(function_label(function_inlined(&functions, "work")), "work (inlined)");
}

/* c++filt prints the full names. */
static void symbols_are_demangled_in_both_styles(void)
{
	static const struct {
		const char *symbol, *brief, *whole;
	} cases[] = {
		{ "_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector::push_back",
		  "std::vector<int, std::allocator<int> >::push_back(int const&)" },
		{ "_ZN1AltERKS_", "A::operator<", "A::operator<(A const&)" },
		{ "_Z3maxIiET_S0_S0_", "max", "int max<int>(int, int)" },
		{ "_ZN6orders13total_by_user17h0123456789abcdefE", "orders::total_by_user",
		  "orders::total_by_user" },
		{ "_RNvCs1234_7mycrate4fill", "mycrate::fill", "mycrate::fill" },
		{ "main.(*T).Run", "main.(*T).Run", "main.(*T).Run" },
		{ "_Znot_mangled", "_Znot_mangled", "_Znot_mangled" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		expect_text(function_label(named(&functions, cases[i].symbol)), cases[i].brief);
		expect_text(function_label(named(&full, cases[i].symbol)), cases[i].whole);
	}
}

static void a_cold_part_has_its_functions_name(void)
{
	bool cold;

	expect(symbol_stem("parse.cold", &cold) == strlen("parse") && cold, "GCC's");
	expect(symbol_stem("parse.cold.12", &cold) == strlen("parse") && cold, "with a number");
	expect(symbol_stem("parse.colder", &cold) == strlen("parse.colder") && !cold, "no part");
}

static void no_label_has_a_control_character(void)
{
	for (unsigned long left = unit_rounds(2000); left && !unit_failed(); left--) {
		char symbol[24];

		random_fill(symbol, sizeof(symbol));
		if (one_in(2))
			memcpy(symbol, "_ZN9", 4);
		for (const char *c = function_label(function_named(&full, symbol, sizeof(symbol)));
		     *c; c++)
			expect((u8)*c >= ' ' && *c != 0x7f, "%s",
			       hex((u8 *)symbol, sizeof(symbol)));
	}
}

static void some_names_tell_how_the_stack_moves(void)
{
	expect(named(&functions, "__sigsetjmp")->role == ROLE_SETJMP, "sigsetjmp");
	expect(named(&functions, "swapcontext")->role == ROLE_SWITCH, "swapcontext");
	expect(named(&functions, STUB_NAME)->role == ROLE_STUB, "the PLT");
	expect(named(&functions, "my_setjmp")->role == ROLE_PLAIN, "another name");
	expect(function_in_kernel(&functions, "__x86_return_thunk", 18)->role == ROLE_THUNK,
	       "a thunk");
	expect(function_in_kernel(&functions, "setjmp", 6)->role == ROLE_PLAIN, "in the kernel");
}

/* The first object is the program. */
static int map_text(struct dl_phdr_info *info, size_t size, void *space)
{
	static struct binary binary = { .image = &image, .name = "self", .path = "/proc/self/exe" };
	const Elf64_Phdr *part;

	for (part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++)
		if (part->p_type == PT_LOAD && (part->p_flags & PF_X))
			space_map(space, (struct mapping){ info->dlpi_addr + part->p_vaddr,
							   part->p_memsz, part->p_offset,
							   { &binary } });
	return 1;
}

static void the_linkers_addresses_have_their_symbols(void)
{
	struct space space;
	struct place place;

	space_init(&space, &image, PID);
	dl_iterate_phdr(map_text, &space);
	place = space_place(&space, (unsigned long)map_text);
	expect_text(place.function->symbol, "map_text");
	expect(place.entry, "the start of a function is no entry");
	place = space_place(&space, (unsigned long)unit_run + 1);
	expect_text(place.function->symbol, "unit_run");
	expect(!place.entry, "the second byte is an entry");
	expect(!space_place(&space, 0x10).function, "memory that is not mapped has a name");
	space_release(&space);
}

/* Returns the descriptor that the process writes to. */
static int add_list(const char *name)
{
	int fd = memfd_create("list", 0);

	saved_add_growing(&image.saved, name, dup(fd));
	return fd;
}

static void append(int fd, const void *bytes, size_t size)
{
	expect(write(fd, bytes, size) == size, "cannot write");
	image.round++;
}

static void append_text(int fd, const char *text)
{
	append(fd, text, strlen(text));
}

static const char *name_at(struct jit_names *names, u64 address, const char *code)
{
	struct place place = { .address = address };
	u64 reach = ~0ULL;

	if (!jit_names_find(names, &place, (struct contents){ (u8 *)code, strlen(code) }, &reach))
		return "";
	return place.function->symbol;
}

static void a_perf_map_is_read_as_it_grows(void)
{
	struct jit_names *names = jit_names_new(&image, PID, NULL), *child;
	int fd;

	expect_text(name_at(names, 0x1000, ""), "");
	fd = add_list("/tmp/perf-77.map");
	append_text(fd, "1000 10 first one\nnonsense\n2000 10 sec");
	expect_text(name_at(names, 0x100f, ""), "first one");
	expect_text(name_at(names, 0x1010, ""), "");
	expect_text(name_at(names, 0x2000, ""), "");
	append_text(fd, "ond\n1008 4 newer\nffffffffffffffff 10 wraps\n");
	expect_text(name_at(names, 0x2000, ""), "second");
	expect_text(name_at(names, 0x1008, ""), "newer");
	expect_text(name_at(names, 0x100c, ""), "first one");
	expect_text(name_at(names, 2, ""), "");

	child = jit_names_new(&image, PID + 1, names);
	jit_names_put(names);
	expect_text(name_at(child, 0x2000, ""), "second");
	jit_names_put(child);
	close(fd);
}

/* As perf's jitdump-specification.txt has them. */
struct code_load {
	u32 id, size;
	u64 time;
	u32 pid, tid;
	u64 vma, start, code_size, index;
	char name[4], code[4];
};

static void a_jitdump_tells_code_at_one_address_apart(void)
{
	const u32 header[10] = { JITDUMP_MAGIC, 1, sizeof(header) };
	const struct code_load loads[] = {
		{ 0, sizeof(*loads), .start = 0x1000, .code_size = 3,
		  .name = "old", .code = "abc" },
		{ 0, sizeof(*loads), .start = 0x1000, .code_size = 3,
		  .name = "new", .code = "xyz" },
	};
	struct jit_names *names = jit_names_new(&image, PID, NULL);
	size_t cut = random_below(sizeof(loads));
	int fd = add_list(DUMP);

	jit_names_use_dump(names, &(struct binary){ .name = DUMP });
	append(fd, header, sizeof(header));
	append(fd, loads, cut);
	expect_text(name_at(names, 0x1000, "abc"), cut < sizeof(*loads) ? "" : "old");
	append(fd, (const u8 *)loads + cut, sizeof(loads) - cut);
	expect_text(name_at(names, 0x1000, "abc"), "old");
	expect_text(name_at(names, 0x1001, "yz"), "new");
	jit_names_put(names);
	close(fd);
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(a_name_is_one_function_in_each_table),
		UNIT_TEST(symbols_are_demangled_in_both_styles),
		UNIT_TEST(a_cold_part_has_its_functions_name),
		UNIT_TEST(no_label_has_a_control_character),
		UNIT_TEST(some_names_tell_how_the_stack_moves),
		UNIT_TEST(the_linkers_addresses_have_their_symbols),
		UNIT_TEST(a_perf_map_is_read_as_it_grows),
		UNIT_TEST(a_jitdump_tells_code_at_one_address_apart),
	};

	return unit_run(tests, ARRAY_SIZE(tests));
}

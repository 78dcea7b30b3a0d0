// SPDX-License-Identifier: GPL-2.0
/* However code changes, the new code runs and the trace follows it. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>

#include "lib/jit.h"
#include "lib/proc.h"
#include "lib/scenario.h"
#include "lib/selftest.h"

ENGINE_FIXTURE(code_change);

#define VERSIONS	6

static void run_version(const __u8 *at, int version)
{
	announce_code(at, jit_version(version), JIT_VERSION_BYTES);
	for (int i = 0; i < 3; i++)
		REQUIRE(jit_call(at, 0) == version);
}

static void run_versions(__u8 *at, void (*install)(__u8 *at, const __u8 *code))
{
	for (int version = 1; version <= VERSIONS; version++) {
		install(at, jit_version(version));
		run_version(at, version);
	}
}

static void store(__u8 *at, const __u8 *code)
{
	memcpy(at, code, JIT_VERSION_BYTES);
}

static void store_between_mprotects(__u8 *at, const __u8 *code)
{
	MUST(mprotect(JIT_AREA, JIT_SIZE, PROT_RW));
	store(at, code);
	MUST(mprotect(JIT_AREA, JIT_SIZE, PROT_RX));
}

SCENARIO(code_change, by_mprotect)
{
	jit_map(JIT_SIZE, PROT_RX);
	run_versions(JIT_AREA, store_between_mprotects);
}

SCENARIO(code_change, in_writable_code)
{
	jit_map(JIT_SIZE, PROT_RWX);
	run_versions(JIT_AREA, store);
}

SCENARIO(code_change, in_code_that_has_become_writable)
{
	jit_map(JIT_SIZE, PROT_RX);
	run_versions(JIT_AREA, store_between_mprotects);
	MUST(mprotect(JIT_AREA, JIT_SIZE, PROT_RWX));
	run_versions(JIT_AREA, store);
}

static void unmap_and_map(__u8 *at, const __u8 *code)
{
	MUST(munmap(JIT_AREA, JIT_SIZE));
	jit_install(code, code + JIT_VERSION_BYTES);
}

SCENARIO(code_change, by_munmap)
{
	run_versions(JIT_AREA, unmap_and_map);
}

static void move_over(__u8 *at, const __u8 *code)
{
	__u8 *page = mmap(NULL, PAGE_BYTES, PROT_RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	store(page, code);
	MUST(mprotect(page, PAGE_BYTES, PROT_RX));
	REQUIRE(mremap(page, PAGE_BYTES, PAGE_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, at) == at);
}

SCENARIO(code_change, by_mremap)
{
	run_versions(JIT_AREA, move_over);
}

static int file;
static __u8 *alias;

static void map_file(int flags)
{
	file = MUST(memfd_create("code", 0));
	MUST(ftruncate(file, JIT_SIZE));
	REQUIRE(mmap(JIT_AREA, JIT_SIZE, PROT_RX, flags | MAP_FIXED, file, 0) == JIT_AREA);
}

static void store_in_alias(__u8 *at, const __u8 *code)
{
	alias = alias ?: mmap(NULL, JIT_SIZE, PROT_RW, MAP_SHARED, file, 0);
	store(alias, code);
}

SCENARIO(code_change, through_a_second_mapping)
{
	map_file(MAP_SHARED);
	run_versions(JIT_AREA, store_in_alias);
}

SCENARIO(code_change, through_a_shared_mapping_under_a_private_one)
{
	map_file(MAP_PRIVATE);
	run_versions(JIT_AREA, store_in_alias);
}

static void write_file(__u8 *at, const __u8 *code)
{
	MUST(pwrite(file, code, JIT_VERSION_BYTES, 0));
}

SCENARIO(code_change, by_writing_the_file)
{
	map_file(MAP_SHARED);
	run_versions(JIT_AREA, write_file);
}

static void write_proc_mem(__u8 *at, const __u8 *code)
{
	force_write(at, code, JIT_VERSION_BYTES);
}

/* Only the first write copies the page. */
static void change_through_proc_mem(void)
{
	jit_map(JIT_SIZE, PROT_RX);
	run_versions(JIT_AREA, write_proc_mem);
}

TEST_F(code_change, through_proc_mem)
{
	if (!can_force_writes())
		SKIP(return, NO_FORCED_WRITES);
	EXPECT_TRUE(behaves_as_untraced(variant->engine, change_through_proc_mem));
}

SCENARIO(code_change, by_dropping_a_private_copy)
{
	map_file(MAP_PRIVATE);
	write_file(JIT_AREA, jit_version(1));
	store_between_mprotects(JIT_AREA, jit_version(2));
	run_version(JIT_AREA, 2);
	MUST(madvise(JIT_AREA, JIT_SIZE, MADV_DONTNEED));
	run_version(JIT_AREA, 1);
}

static void *store_in_jit_area(void *code)
{
	store_between_mprotects(JIT_AREA, code);
	return NULL;
}

static void store_from_a_thread(__u8 *at, const __u8 *code)
{
	pthread_t thread;

	REQUIRE(!pthread_create(&thread, NULL, store_in_jit_area, (void *)code));
	REQUIRE(!pthread_join(thread, NULL));
}

SCENARIO(code_change, by_another_thread)
{
	/* Each thread starts cold, and its store makes the cache stale. */
	may_step("cold", 2 * VERSIONS);
	jit_map(JIT_SIZE, PROT_RX);
	run_versions(JIT_AREA, store_from_a_thread);
}

SCENARIO(code_change, in_a_forked_child_only)
{
	pid_t pid;

	unmap_and_map(JIT_AREA, jit_version(1));
	run_version(JIT_AREA, 1);
	pid = MUST(fork());
	if (!pid) {
		store_between_mprotects(JIT_AREA, jit_version(2));
		_exit(jit_call(JIT_AREA, 0));
	}
	REQUIRE(WEXITSTATUS(wait_for(pid)) == 2);
	run_version(JIT_AREA, 1);
}

static void store_in_second_page(__u8 *at, const __u8 *code)
{
	__u8 *page = JIT_AREA + PAGE_BYTES;

	MUST(mprotect(page, PAGE_BYTES, PROT_RW));
	memcpy(page, code + (page - at), JIT_VERSION_BYTES - (page - at));
	MUST(mprotect(page, PAGE_BYTES, PROT_RX));
}

/* The page ends inside the first INC, then inside the first JZ. */
SCENARIO(code_change, in_the_second_page_of_an_instruction)
{
	for (int head = 3; head <= 5; head += 2) {
		jit_map(JIT_SIZE, PROT_RX);
		store_between_mprotects(JIT_AREA + PAGE_BYTES - head, jit_version(1));
		run_versions(JIT_AREA + PAGE_BYTES - head, store_in_second_page);
	}
}

/* With protection keys, such a page cannot be read at all. */
static void store_execute_only(__u8 *at, const __u8 *code)
{
	store_between_mprotects(at, code);
	MUST(mprotect(JIT_AREA, JIT_SIZE, PROT_EXEC));
}

SCENARIO(code_change, in_an_execute_only_page)
{
	/* Both traced runs step the 162 instructions in that page, and no others. */
	may_step("unreadable", 2 * 162);
	jit_map(JIT_SIZE, PROT_RX);
	run_versions(JIT_AREA, store_execute_only);
}

static sigjmp_buf after_fault;

static void leave_fault(int signal, siginfo_t *info, void *context)
{
	OBSERVE(info->si_addr);
	siglongjmp(after_fault, 1);
}

SCENARIO(code_change, to_a_page_that_may_not_run)
{
	on_signal(SIGSEGV, leave_fault, 0);
	unmap_and_map(JIT_AREA, jit_version(1));
	run_version(JIT_AREA, 1);
	MUST(mprotect(JIT_AREA, JIT_SIZE, PROT_READ));
	if (!sigsetjmp(after_fault, 1))
		OBSERVE(jit_call(JIT_AREA, 0));
}

/* Replaces its UD2 by the two bytes in @arg, runs them, and puts the UD2 back. */
ASM_FUNCTION(patch_ahead,
	     "mov $5, %eax; mov %di, 1f(%rip)\n"
	     "patch_site: 1: ud2\n"
	     "nop; nop; movw $0x0b0f, 1b(%rip); ret");
ASM_LABEL(patch_site);

SCENARIO(code_change, of_the_next_instruction)
{
	/* inc %eax; dec %eax; jnz .+4 */
	static const __u16 patches[] = { 0xc0ff, 0xc8ff, 0x0275, 0xc0ff };

	jit_install(patch_ahead, patch_ahead_end);
	MUST(mprotect(JIT_AREA, JIT_SIZE, PROT_RWX));
	for (size_t i = 0; i < ARRAY_SIZE(patches); i++) {
		announce_code(JIT_AREA + (ADDR(patch_site) - ADDR(patch_ahead)), &patches[i], 2);
		OBSERVE(jit_call(JIT_AREA, patches[i]));
	}
}

static long call_library(const char *name)
{
	void *library = dlopen(prog_path(name), RTLD_NOW);
	void *function = library ? dlsym(library, "count_up") : NULL;
	long result;

	REQUIRE(function);
	announce_code(function, function, 2 * JIT_VERSION_BYTES);
	result = jit_call(function, 0);
	dlclose(library);
	return result;
}

/* The two libraries have the same layout, so the second takes the place of the first. */
SCENARIO(code_change, by_dlclose)
{
	REQUIRE(call_library("count_up_1.so") == 1);
	REQUIRE(call_library("count_up_2.so") == 2);
	REQUIRE(call_library("count_up_1.so") == 1);
}

TEST_HARNESS_MAIN

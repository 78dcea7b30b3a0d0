// SPDX-License-Identifier: GPL-2.0
/*
 * No binary says who wrote its code, so this goes by where package managers and toolchains put
 * things.  Code is the user's unless its file, its source or its name shows otherwise.
 */
#include <fnmatch.h>
#include <stdlib.h>

#include "binary.h"
#include "elf/kallsyms.h"
#include "elf/section.h"
#include "ownership.h"
#include "runtime_name.h"

#define LIST(...) ((const char *const []){ __VA_ARGS__, NULL })

static bool matches(const char *text, const char *const *patterns)
{
	for (; *patterns; patterns++)
		if (!fnmatch(*patterns, text, 0))
			return true;
	return false;
}

static bool word_matches(const char *text, size_t len, const char *const *patterns)
{
	char *word = must(strndup(text, len));
	bool found = matches(word, patterns);

	free(word);
	return found;
}

/* Whether the first @len bytes of @text are one of the @words, each of which has spaces around. */
static bool is_one_of(const char *text, size_t len, const char *words)
{
	char *word = format(" %.*s ", (int)len, text);
	bool found = strstr(words, word);

	free(word);
	return found;
}

/* Those that --runtime-names gets names from. */
bool object_is_interpreter(const char *path)
{
	return matches(basename(path), LIST("python", "python[0-9]*", "libpython*", "node",
					    "nodejs", "libnode.so*", "java", "libjvm.so"));
}

/* Where packages of Python and node are, be they source or compiled. */
static bool is_in_package(const char *path)
{
	return matches(path, LIST("*/lib/python[0-9]*", "*/lib64/python[0-9]*", "*/site-packages/*",
				  "*/dist-packages/*", "*/node_modules/*"));
}

static bool object_is_library(const char *path)
{
	const char *name = basename(path);

	return object_is_interpreter(path) || is_in_package(path) ||
	       matches(path, LIST("/usr/lib*", "/lib*/*", "\\[*", "*/jvm/*", "*jdk*/lib/*",
				  "*/.rustup/*", "*conda*/lib/*", "*mamba*/lib/*")) ||
	       matches(name, LIST("libc.so*", "libm.so*", "ld-*.so*", "libstdc++.so*", "libc++*.so*",
				  "libgcc_s.so*", "lib*malloc*.so*", "perl", "perl5*", "ruby",
				  "libruby*", "php", "php[0-9]*", "lua", "lua5*", "luajit*"));
}

bool source_is_library(const char *path)
{
	static const char *const places[] = {
		"/usr/include/*", "/usr/local/include/*", "/usr/lib*", "/usr/share/*",
		"*/include/c++/*", "*/libgcc/*", "*/libstdc++-v3/*",
		"/rustc/*", "/rust/deps/*", "*/rustlib/src/*", "*cargo/registry/*", "*cargo/git/*",
		"/usr/local/go/*", "*/pkg/mod/*", "*@v[0-9]*/*.go", "*runtime/*_amd64.s",
		"*/vendor/*", "*/third_party/*", "*/_deps/*", "*/googletest/*", "*/.conan*/*",
		"*/vcpkg*/*", "<frozen *", "node:*", "internal/*.js", NULL
	};

	return is_in_package(path) || matches(path, places);
}

/* "int app.Main.run(long)" in a perf map, and "Lapp/Main;run(J)I" in a jitdump. */
static bool is_users_java_method(const char *symbol)
{
	const char *class = *symbol == 'L' && strchr(symbol, ';') ? symbol : strchr(symbol, ' ');

	return class && matches(class, LIST("?*[.;]*(*")) &&
	       !matches(class + 1, LIST("java[./]*", "javax[./]*", "jdk[./]*", "sun[./]*",
					"com[./]sun[./]*", "kotlin[./]*", "scala[./]*"));
}

/* Go's standard library, by the first element of the package's path. */
static bool is_go_standard(const char *symbol)
{
	static const char *const packages[] = {
		"archive", "bufio", "bytes", "cmp", "compress", "container", "context", "crypto",
		"database", "debug", "embed", "encoding", "errors", "expvar", "flag", "fmt", "go",
		"hash", "html", "image", "index", "internal", "io", "iter", "log", "maps", "math",
		"mime", "net", "os", "path", "plugin", "reflect", "regexp", "runtime", "slices",
		"sort", "strconv", "strings", "sync", "syscall", "testing", "text", "time", "type",
		"unicode", "unique", "vendor", NULL
	};

	return word_matches(symbol, strcspn(symbol, "./:"), packages);
}

/* The length of NAME in the directory NAME-VERSION or vendor/NAME that ends at @end, or 0. */
static size_t crate_length(const char *data, const char *name, const char *end)
{
	for (const char *at = name; at < end && (is_word(*at) || *at == '-'); at++)
		if (*at == '-' && at[1 + strspn(at + 1, "0123456789")] == '.')
			return at - name;
	return name - data >= 7 && starts(name - 7, "vendor/") ? end - name : 0;
}

/*
 * A release build of Rust has no DWARF, but its data has the source file of each panic, and Cargo
 * keeps those of a dependency in a directory that is named after it.
 */
static char *list_dependencies(struct binary *binary)
{
	struct elf_file *file = binary_file(binary);
	struct cursor section = file ? section_cursor(file->elf, ".rodata") : (struct cursor){};
	const char *data = (const char *)section.bytes, *end = data + section.left;
	char *crates = must(strdup(" "));

	for (const char *at = data; at && (at = memmem(at, end - at, "/src/", 5)); at++) {
		const char *slash = memrchr(data, '/', at - data);
		int len = slash ? crate_length(data, slash + 1, at) : 0;
		char *old = crates;

		if (!len || is_one_of(slash + 1, len, crates))
			continue;
		crates = format("%s%.*s ", old, len, slash + 1);
		free(old);
	}
	for (char *dash = crates; (dash = strchr(dash, '-'));)
		*dash = '_';
	return crates;
}

/*
 * The first crate in @name decides, but for the toolchain's: a method is the user's in
 * <app::Row as serde::Serialize> and in <alloc::string::String as app::Key>.  A short name has no
 * type arguments, so core::ptr::drop_in_place<app::Row> is the library's.
 */
static bool is_users_rust(struct binary *binary, const char *name)
{
	static const char *const toolchain[] = {
		"std", "core", "alloc", "test", "__rustc", "compiler_builtins", "panic_unwind",
		"panic_abort", "std_detect", "hashbrown", "addr2line", "gimli", "object",
		"miniz_oxide", "memchr", "rustc_demangle", NULL
	};
	/* Common ones that may have no panic. */
	static const char *const unlisted[] = {
		"serde", "serde_core", "itoa", "ryu", "libc", "log", NULL
	};

	if (binary && !binary->dependencies)
		binary->dependencies = list_dependencies(binary);
	for (const char *at = name; *at; at++) {
		size_t len = 0;

		if (at > name && !strchr("< &[(*", at[-1]))
			continue;
		while (is_word(at[len]))
			len++;
		if (len && starts(at + len, "::") && !word_matches(at, len, toolchain))
			return !word_matches(at, len, unlisted) &&
			       !is_one_of(at, len, binary ? binary->dependencies : "");
	}
	return false;
}

static bool name_is_library(struct binary *binary, const char *symbol)
{
	static const char *const names[] = {
		"_start", "_init", "_fini", "__*", "_dl_*", "_Unwind_*", "call_fini", "frame_dummy",
		"*register_tm_clones",
		"std::*", "boost::*", "absl::*", "testing::*", "benchmark::*", "Catch::*",
		"operator new*", "operator delete*", "malloc", "calloc", "realloc", "free",
		"tcmalloc::*", "_rjem_*", "je_*", "mi_*alloc*", "mi_free*", "_mi_*", NULL
	};
	bool rust = matches(symbol, LIST("_R[A-Z]*", "_ZN*17h????????????????E*"));
	char *name = symbol_name(symbol, NAME_SHORT);
	bool library = rust ? !is_users_rust(binary, name) : matches(name, names);

	free(name);
	return library;
}

/* Returns 0 if there is no such symbol. */
static u64 offset_of(const struct binary *binary, const char *const *symbols)
{
	vector_each(part, &binary->parts)
		for (const char *const *symbol = symbols; part->function && *symbol; symbol++)
			if (part->entry && !strcmp(part->function->symbol, *symbol))
				return part->offset;
	return 0;
}

/*
 * Linkers lay code out in the order of the command line, where the C library is last, and its
 * first member is the one that _start calls.
 */
static bool is_in_static_libc(struct binary *binary, u64 offset)
{
	if (!binary->libc_offset)
		binary->libc_offset = offset_of(binary, LIST("__libc_start_call_main",
							     "__libc_start_main")) ?: ~0ULL;
	return offset >= binary->libc_offset;
}

/* A function that starts with inlined code is not defined where its first instruction is. */
static void find_line(struct function *function)
{
	struct source source = binary_source(function->binary, function->offset);

	for (const struct scope *scope = source.scope; scope; scope = scope->outer)
		if (scope->declared.file)
			source.at = scope->declared;
	function->file = source.at.file;
	function->line = source.at.line;
}

static bool decide(struct function *function)
{
	struct binary *binary = function->binary;
	struct runtime_name parsed;

	if (function->role == ROLE_STUB || kernel_name_length(function->symbol))
		return true;
	if (runtime_name_parse(function->symbol, &parsed)) {
		function->file = function->file ?: must(strndup(parsed.file, parsed.file_len));
		function->line = parsed.line;
		return !parsed.file_len || source_is_library(function->file);
	}
	/* Runtimes name their stubs too, in too many ways to list. */
	if (binary && (binary->generated || !binary->path))
		return !is_users_java_method(function->symbol) &&
		       !starts(function->symbol, "TRACE_");
	if (function->object && object_is_library(function->object))
		return true;
	if (binary && !function->file)
		find_line(function);
	if (binary && is_in_static_libc(binary, function->offset))
		return true;
	if (!function->file)
		return name_is_library(binary, function->symbol);
	return source_is_library(function->file) ||
	       (matches(function->file, LIST("*.go", "*.s", "<autogenerated>")) &&
		strchr(function->symbol, '.') && is_go_standard(function->symbol));
}

bool function_is_library(struct function *function)
{
	if (!function->ownership)
		function->ownership = decide(function) ? OWNED_BY_LIBRARY : OWNED_BY_USER;
	return function->ownership == OWNED_BY_LIBRARY;
}

// SPDX-License-Identifier: GPL-2.0
/* Which functions are the user's, which of those a change is blamed on, and how that is written. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/reshape.h"
#include "diff/verdict.h"
#include "image/image.h"
#include "image/ownership.h"
#include "made_profile.h"
#include "output/output.h"
#include "unit.h"

#define HASH "17h0123456789abcdefE"

/* As a Rust program has them, for the messages of panics. */
static const char panic_files[] __attribute__((used)) =
	"src/main.rs/home/a/.cargo/registry/src/index/fast-json-1.0.87/src/read.rsvendor/zip/src/a.rs";

static bool is_library(const char *symbol, const char *object, const char *file)
{
	static struct image image;
	static struct binary self = { .image = &image, .name = "orders", .path = "/proc/self/exe" };
	static struct binary generated = { .name = "//anon", .generated = true };
	bool rust = starts(symbol, "_ZN") && strstr(symbol, HASH);
	struct function function = {
		.symbol = (char *)symbol, .object = object, .file = file,
		.binary = !object ? &generated : rust ? &self : NULL,
	};

	return function_is_library(&function);
}

static void code_is_the_users_unless_it_shows_otherwise(void)
{
	static const struct {
		bool library;
		const char *symbol, *object, *file;
	} cases[] = {
		{ false, "parse", "/home/a/app" },
		{ false, "parse", "/home/a/build/libapp.so" },
		{ false, "deflate", "/usr/bin/gzip" },
		{ true, "deflate", "/usr/lib/x86_64-linux-gnu/libz.so.1" },
		{ true, "list_contains", "/opt/py/bin/python3.12" },
		{ true, "dot", "/home/a/.venv/lib/python3.12/site-packages/numpy/core.so" },
		{ true, "malloc", "/home/a/app" },
		{ false, "malloc", "/home/a/app", "/home/a/my_malloc.c" },
		{ true, "do_sys_open [k]", "[kernel.kallsyms]" },

		{ true, "_ZNSt6vectorIN3app3RowESaIS1_EE9push_backERKS1_", "/home/a/app" },
		{ false, "_ZN3app4sortERSt6vectorIiSaIiEE", "/home/a/app" },
		{ true, "_ZN3fmt5writeEv", "/home/a/app", "/usr/include/fmt/format.h" },

		{ false, "_ZN6orders13total_by_user" HASH, "orders" },
		{ true, "_ZN5alloc3fmt6format" HASH, "orders" },
		{ true, "_ZN4core3ptr32drop_in_place$LT$orders..Row$GT$" HASH, "orders" },
		{ true, "_ZN9fast_json2de10from_trait" HASH, "orders" },
		{ true, "_ZN3zip4read" HASH, "orders" },
		{ false, "_ZN4fast4read" HASH, "orders" },
		{ false, "_ZN48_$LT$orders..Row$u20$as$u20$core..fmt..Debug$GT$3fmt" HASH, "orders" },
		{ true, "_ZN40_$LT$str$u20$as$u20$fast_json..Index$GT$3get" HASH, "orders" },
		{ false, "_RNvCs1234_6orders4make", "orders" },
		{ true, "_RNvNtCs1234_4core3fmt5write", "orders" },

		{ false, "main.run", "/home/a/app", "/home/a/main.go" },
		{ false, "shop/cart.Add", "/home/a/app", "shop/cart/cart.go" },
		{ true, "encoding/json.Marshal", "/home/a/app", "encoding/json/encode.go" },
		{ true, "x.org/y.Z", "/home/a/app", "/home/a/go/pkg/mod/x.org/y@v1.0.0/z.go" },

		{ false, "py::slow_dedupe:/home/a/app.py" },
		{ true, "py::loads:/opt/py/lib/python3.12/json/__init__.py" },
		{ true, "py::_find_and_load:<frozen importlib._bootstrap>" },
		{ false, "JS:*slowDedupe /home/a/my app/app.js:3:20" },
		{ false, "LazyCompile:~ file:///home/a/app.mjs:1" },
		{ true, "JS:~Module._load node:internal/modules/cjs/loader:1002:24" },
		{ true, "JS:^map /home/a/node_modules/lodash/map.js:9:1" },
		{ true, "Builtin:LoadIC" },
		{ false, "int Collatz.steps(long)" },
		{ false, "Lapp/Main;run(J)I" },
		{ true, "int java.lang.String.hashCode()" },
		{ true, "StubRoutines (1)" },
	};

	for (typeof(&cases[0]) one = cases; one < cases + ARRAY_SIZE(cases); one++)
		expect(is_library(one->symbol, one->object, one->file) == one->library,
		       "%s has the wrong owner", one->symbol);
}

static struct verdict verdict_on(struct profile *before, struct profile *after)
{
	struct verdict verdict = { .names = { "a\"", "b" } };
	struct profile *both[SIDES] = { before, after };

	for (int side = BEFORE; side < SIDES; side++)
		both[side] = profile_reshape(both[side], &(struct shape){ .jumps = true });
	compare_profiles(&verdict.comparison, both);
	return verdict;
}

static void expect_blame(const char *before, const char *after, const char *want)
{
	struct verdict verdict = verdict_on(made_profile(before), made_profile(after));
	char *got = "";

	vector_each(change, &verdict.comparison.culprits)
		got = format("%s%s %+.0f ", got, (*change)->label, (*change)->blame);
	if (verdict.comparison.outside.blame)
		got = format("%soutside %+.0f ", got, verdict.comparison.outside.blame);
	expect(!strcmp(got, format("%s%s", want, *want ? " " : "")), "'%s', not '%s'", got, want);
}

static void a_librarys_work_is_its_callers(void)
{
	expect_blame("1 1 main\n5 1 main;sum\n100 1 main;sum;lib_alloc",
		     "1 1 main\n6 1 main;sum\n900 9 main;sum;lib_alloc", "sum +801");
	expect_blame("1 1 main\n5 1 main;sum\n100 1 main;sum;>lib_free",
		     "1 1 main\n5 1 main;sum\n300 1 main;sum;>lib_free", "sum +200");
	expect_blame("1 1 main\n9 1 main;lib_sort\n50 5 main;lib_sort;less",
		     "1 1 main\n9 1 main;lib_sort\n80 5 main;lib_sort;less", "less +30");
	expect_blame("10 1 lib_start\n5 1 lib_start;main", "900 1 lib_start\n6 1 lib_start;main",
		     "main +1 outside +890");
	/* With nothing else, the library is what the user works on. */
	expect_blame("1 1 lib_a\n5 1 lib_a;lib_b", "1 1 lib_a\n9 1 lib_a;lib_b", "lib_b +4");
}

static void more_calls_are_the_callers_and_dearer_calls_the_callees(void)
{
	const char *before = "1 1 main\n9 1 main;loop\n100 10 main;loop;body\n"
			     "900 10 main;loop;body;leaf";

	expect_blame(before, "1 1 main\n9 1 main;loop\n200 20 main;loop;body\n"
		     "1800 20 main;loop;body;leaf", "loop +1000");
	expect_blame(before, "1 1 main\n9 1 main;loop\n100 10 main;loop;body\n"
		     "1800 10 main;loop;body;leaf", "leaf +900");
	expect_blame(before, "1 1 main\n9 1 main;loop\n200 20 main;loop;body\n"
		     "2000 20 main;loop;body;leaf", "loop +1000 leaf +200");
	/* Smaller batches. */
	expect_blame(before, "1 1 main\n9 1 main;loop\n100 20 main;loop;body\n"
		     "900 20 main;loop;body;leaf", "");
}

static void new_code_is_blamed_and_moved_code_is_not(void)
{
	expect_blame("10 1 main", "11 1 main\n5 1 main;audit\n500 5 main;audit;log",
		     "audit +505 main +1");
	expect_blame("11 1 main\n500 1 main;audit", "10 1 main", "audit -500 main -1");
	expect_blame("10 1 main\n500 1 main;old_name", "10 1 main\n503 1 main;new_name", "main +3");
	expect_blame("510 1 main", "12 1 main\n500 1 main;once_inlined", "main +2");
	expect_blame("1 1 main\n9 1 main;f.isra.0", "1 1 main\n9 1 main;f.isra.3", "");
}

static void what_went_the_way_of_the_total_leads(void)
{
	expect_blame("1 1 main\n100 1 main;a\n100 1 main;b\n1000 1 main;c",
		     "1 1 main\n600 1 main;a\n700 1 main;b\n100 1 main;c", "b +600 a +500 c -900");
}

static void scripts_match_across_directories_lines_and_tiers(void)
{
	expect_blame("4 1 py::main:/old/a.py\n4 1 py::main:/old/a.py;py::f:/old/a.py\n"
		     "100 1 py::main:/old/a.py;py::f:/old/a.py;lib_eval",
		     "4 1 py::main:/new/a.py\n4 1 py::main:/new/a.py;py::f:/new/a.py\n"
		     "200 1 py::main:/new/a.py;py::f:/new/a.py;lib_eval", "py::f +100");
	expect_blame("100 1 JS:~f /old/a.js:3:1", "40 1 JS:~f /new/a.js:9:1\n90 0 JS:*f /new/a.js:9:1",
		     "JS:f +30");
}

static void the_blames_add_up_to_the_change(void)
{
	for (unsigned long round = unit_rounds(300); round-- && !unit_failed();) {
		struct verdict verdict = verdict_on(random_profile(), random_profile());
		const struct comparison *comparison = &verdict.comparison;
		double sum = comparison->outside.blame;

		vector_each(change, &comparison->culprits)
			sum += (*change)->blame;
		expect(fabs(sum - difference(comparison->sum.self)) < 5, "%.0f, not %lld", sum,
		       difference(comparison->sum.self));
	}
}

static void expect_shape(const char *lines, struct shape shape, const char *want)
{
	char *got = profile_lines(profile_reshape(made_profile(lines), &shape));

	expect(!strcmp(got, want), "\n%snot\n%s", got, want);
}

static void a_tail_call_replaces_its_caller_but_stays_its_work(void)
{
	const char *lines = "1 1 main\n2 1 main;a\n4 1 main;a;>b\n8 1 main;a;>b;>lib_c\n16 1 main;b";

	expect_shape(lines, (struct shape){}, "1 1 command;main\n2 1 command;main;a\n"
		     "20 2 command;main;b\n8 1 command;main;lib_c\n");
	expect_shape(lines, (struct shape){ .my_code = true },
		     "1 1 command;main\n2 1 command;main;a\n28 2 command;main;b\n");
}

static void my_code_has_one_function_for_all_tiers(void)
{
	expect_shape("7 1 lib_node\n1 1 lib_node;JS:~f /a.js:1:1\n2 1 lib_node;JS:*f /a.js:1:1\n"
		     "4 1 lib_node;JS:*f /a.js:1:1;lib_load", (struct shape){ .my_code = true },
		     "7 0 command\n7 2 command;JS:f /a.js:1:1\n");
}

static void expect_hint(const char *object, const char *lines, bool my_code, const char *option)
{
	struct profile *profile = made_profile(lines);
	const char *hint;

	function_named(&profile->functions, "eval", SIZE_MAX)->object = object;
	hint = runtime_hint(profile, my_code, 1);
	expect(option ? hint && strstr(hint, option) : !hint, "%s: %s", lines, hint ?: "none");
}

static void a_runtime_gets_the_option_that_it_lacks(void)
{
	expect_hint("/usr/bin/python3.13", "90 1 eval\n10 1 lib_c", false, "--runtime-names");
	expect_hint("/usr/bin/python3.13", "10 1 eval\n90 1 main", false, NULL);
	expect_hint("/home/app", "90 1 eval\n10 1 [generated]", false, "--runtime-names");
	expect_hint("/usr/bin/node", "90 1 eval\n1 1 JS:~f /a.js:1", false, "--my-code");
	expect_hint("/usr/bin/node", "90 1 eval\n1 1 JS:~f /a.js:1", true, NULL);
}

/* Python's parsers are the judges.  @script gets the output as "text" and the name as "name". */
static void expect_parsed(void (*print)(const struct verdict *), const char *script)
{
	static const char name[] = "</title>\"a\\b`c|d&e' [x](y) @z\t\xff";
	struct verdict verdict = verdict_on(made_profile("1 1 main"),
					    made_profile(format("1 1 main\n9 1 main;%s", name)));

	setenv("SCRIPT", format("import json, sys, xml.etree.ElementTree as ET\n"
				"text = sys.stdin.buffer.read().decode()\nname = sys.argv[1]\n%s",
				script), true);
	setenv("NAME", printable(name), true);
	*vector_push(&verdict.warnings) = printable(name);
	verdict.function = printable(name);
	verdict.out = popen("python3 -S -c \"$SCRIPT\" \"$NAME\"", "w");
	print(&verdict);
	expect(!pclose(verdict.out), "%s", script);
}

static void names_stay_text_in_each_format(void)
{
	expect_parsed(print_diff_json,
		      "d = json.loads(text); c = d['culprits'][0]\n"
		      "assert c['name'] == d['function'] == d['warnings'][0] == name\n"
		      "assert c['accounts_for'] == 9 and d['before'] == 'a\"'");
	expect_parsed(print_diff_flame,
		      "titles = [e.text for e in ET.fromstring(text).iter() if 'title' in e.tag]\n"
		      "assert titles[1].split('\\n')[0] == name, titles");
	expect_parsed(print_diff_markdown,
		      "spans = text.split('`')\n"
		      "assert spans[1::2] == [name.replace('`', r'\\x60').replace('|', r'\\x7c')] * 4");
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(code_is_the_users_unless_it_shows_otherwise),
		UNIT_TEST(a_librarys_work_is_its_callers),
		UNIT_TEST(more_calls_are_the_callers_and_dearer_calls_the_callees),
		UNIT_TEST(new_code_is_blamed_and_moved_code_is_not),
		UNIT_TEST(what_went_the_way_of_the_total_leads),
		UNIT_TEST(scripts_match_across_directories_lines_and_tiers),
		UNIT_TEST(the_blames_add_up_to_the_change),
		UNIT_TEST(a_tail_call_replaces_its_caller_but_stays_its_work),
		UNIT_TEST(my_code_has_one_function_for_all_tiers),
		UNIT_TEST(a_runtime_gets_the_option_that_it_lacks),
		UNIT_TEST(names_stay_text_in_each_format),
	};

	return unit_run(tests, ARRAY_SIZE(tests));
}

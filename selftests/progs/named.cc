// SPDX-License-Identifier: GPL-2.0
// Functions with the names of C++, Rust and Go. Each is called once.

#define NAMED(function, symbol) \
	[[gnu::noipa]] void function() asm(symbol); \
	void function() {}

NAMED(legacy, "_ZN70_$LT$alloc..vec..Vec$LT$T$C$A$GT$$u20$as$u20$core..ops..drop..Drop$GT$"
	      "4drop17h0123456789abcdefE")
NAMED(generic, "_RINvCs1234_5crate4fillAhj4_EB2_")
NAMED(method, "_RNvMCs1234_5crateNtB2_5Stack4push")
NAMED(cold_start, "main.coldStart")
NAMED(cart_add, "\"example.org/shop.(*Cart).Add\"")
NAMED(list_add, "\"example.org/shop.List.Add\"")
NAMED(copy, "_ZN3app4copyEi.isra.0")
NAMED(broken, "_ZN3app")

namespace app {

[[gnu::noipa]] void risky(int) {}
[[gnu::noipa]] void risky(int, char) {}

template <typename A, typename B> struct Box {
	template <typename T> [[gnu::noipa]] T get(T value) const { return value; }
	template <typename T> [[gnu::noipa]] bool operator<(T) { return true; }
	[[gnu::noipa]] void operator()(A, B) {}
};

namespace {
[[gnu::noipa]] void hidden(long) {}
}

[[gnu::noipa, gnu::abi_tag("v2")]] void tagged()
{
	[](int) __attribute__((noipa)) {}(1);
}

namespace with_a_name_that_is_far_too_long_for_any_box {
[[gnu::noipa]] void spin(int turns)
{
	while (turns--)
		asm volatile("");
}
}

}

int main()
{
	app::Box<int, app::Box<char, long>> box;

	legacy();
	generic();
	method();
	cold_start();
	cart_add();
	list_add();
	copy();
	broken();
	app::risky(1);
	app::risky(1, 'a');
	box.get(1L);
	(void)(box < 1);
	box(1, {});
	app::hidden(1);
	app::tagged();
	app::with_a_name_that_is_far_too_long_for_any_box::spin(3);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Repeats the calls that the test bench made to the translator, and runs none of the code. So it
 * works under valgrind, which the test bench's signals do not. With no log, all code stays cold.
 */
#include <err.h>

#include "calls.h"
#include "host/host.h"

#define NR_PAGES	(1 << 16)

static struct page {
	u64 address;
	u8 *bytes;
} pages[NR_PAGES];

/* The slot of the page with @address, or else a free one. */
static struct page *find_page(u64 address)
{
	u64 i = address / HOST_PAGE;

	while (pages[i % NR_PAGES].bytes && pages[i % NR_PAGES].address != (address & -HOST_PAGE))
		i++;
	return &pages[i % NR_PAGES];
}

static u8 *add_page(u64 address)
{
	static unsigned int nr_pages;
	struct page *page = find_page(address);

	if (!page->bytes) {
		*page = (struct page){ address & -HOST_PAGE, calloc(1, HOST_PAGE) };
		if (!page->bytes || ++nr_pages == NR_PAGES)
			errx(1, "the program has too many pages of code");
	}
	return page->bytes + address % HOST_PAGE;
}

static size_t read_code(struct host *host, u64 ip, u8 *bytes, size_t size,
			struct spt_origin *origin)
{
	size_t first = min(size, HOST_PAGE - ip % HOST_PAGE);
	const struct page *page = find_page(ip);

	if (!page->bytes)
		return 0;
	memcpy(bytes, page->bytes + ip % HOST_PAGE, first);
	origin->segment = 1;
	return first + (first < size ? read_code(host, ip + first, bytes + first, size - first,
						 origin) : 0);
}

static u64 peek(struct host *host, u64 address)
{
	u64 value = 0;

	read_code(host, address, (u8 *)&value, sizeof(value), &(struct spt_origin){});
	return value;
}

static void read_data(void *data, size_t room, const struct call *call)
{
	if (call->size > room || fread(data, call->size, 1, stdin) != 1)
		errx(1, "the input is cut short, or is not from this build's test bench");
}

int main(void)
{
	static const struct host_ops ops = { read_code, peek };
	struct spt_cache_config config;
	struct spt_position position;
	static struct host host;
	struct call call;

	while (fread(&call, sizeof(call), 1, stdin) == 1) {
		if (call.type == CALL_START) {
			read_data(&config, sizeof(config), &call);
			host_start(&host, &ops, &config, 256 << 20, HOST_FAR);
		} else if (call.type == CALL_MEMORY) {
			read_data(add_page(call.address), HOST_PAGE - call.address % HOST_PAGE,
				  &call);
		} else if (host.ops) {
			read_data(&position, sizeof(position), &call);
			host_translate(&host, call.address, &position);
		}
	}
	printf("%llu %llu %zu %zu\n", host.cache.nr_translated, host.cache.nr_copied, host.in_use,
	       host.mapped);
	return 0;
}

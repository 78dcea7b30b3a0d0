// SPDX-License-Identifier: GPL-2.0
/* The control flow of a random program. A function calls only earlier ones, so all of them end. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "randprog_emit.h"

#define CODE_SIZE	(256 << 10)
#define LOW_ADDRESS	0x10000000
#define FUNCTIONS	12
#define MAX_DEPTH	3
#define POINTERS	4096
/* Roughly, the most operations that one call of a function may execute. */
#define FUNCTION_BUDGET	250
#define USER_CS		0x33
#define USER_SS		0x2b

struct data {
	struct randprog_state state;
	uint64_t caller_rsp;
	uint8_t *pointers[POINTERS];
	/* Signal frames land here too. */
	uint8_t stack[64 << 10] __attribute__((aligned(16)));
};

struct function {
	uint8_t *start;
	unsigned int cost;
	bool pops_argument;
};

struct generator {
	struct emitter e;
	struct data *data;
	unsigned int nr_pointers;
	struct function functions[FUNCTIONS];
	unsigned int nr_functions;
	unsigned int cost;	/* of the current function so far */
	unsigned int turns;	/* of the enclosing loops, multiplied */
	unsigned int depth;
};

static void block(struct generator *g);

static unsigned int below(struct generator *g, unsigned int limit)
{
	return rng_below(&g->e.rng, limit);
}

static uint8_t **new_pointer(struct generator *g, uint8_t *target)
{
	g->data->pointers[g->nr_pointers] = target;
	return &g->data->pointers[g->nr_pointers++];
}

/* Points the 32-bit displacement that ends at @end to the current position. */
static void land(struct generator *g, uint8_t *end)
{
	int32_t distance = g->e.at - end;

	memcpy(end - 4, &distance, sizeof(distance));
}

static void emit_to(struct generator *g, uint8_t opcode, const uint8_t *target)
{
	EMIT(&g->e, opcode);
	emit32(&g->e, target - (g->e.at + 4));
}

/* Bytes that are never executed, and that must not be taken for code. */
static void junk(struct generator *g)
{
	uint64_t bytes = rng_next(&g->e.rng);

	emit_bytes(&g->e, &bytes, below(g, 8));
}

static void operation(struct generator *g)
{
	emit_random_op(&g->e);
	g->cost += g->turns;
}

static void near_condition(struct generator *g)
{
	uint8_t *end;

	EMIT(&g->e, 0x0f, 0x80 | below(g, 16), 0, 0, 0, 0);
	end = g->e.at;
	block(g);
	land(g, end);
}

/* Completes a short branch over up to three operations; with none, both ways lead to one place. */
static void skip_operations(struct generator *g)
{
	uint8_t *end = ++g->e.at;

	for (int n = below(g, 127 / RANDOM_OP_BYTES + 1); n; n--)
		operation(g);
	end[-1] = g->e.at - end;
}

static void short_condition(struct generator *g)
{
	EMIT(&g->e, 0x70 | below(g, 16));
	skip_operations(g);
}

/* JRCXZ or JECXZ, after a SETcc and MOVZX that make the count 0 or 1. */
static void count_condition(struct generator *g)
{
	EMIT(&g->e, 0x0f, 0x90 | below(g, 16), 0xc1, 0x0f, 0xb6, 0xc9);
	if (below(g, 2))
		EMIT(&g->e, 0x67);
	EMIT(&g->e, 0xe3);
	skip_operations(g);
}

/* LOOP, LOOPE or LOOPNE, which reach a long body through a near jump. */
static void loop(struct generator *g)
{
	unsigned int turns = 2 + below(g, 3);
	uint8_t *top;

	emit_constant(&g->e, RCX, turns);
	top = g->e.at;
	emit_short(&g->e, OP_PUSH, RCX);
	g->turns *= turns;
	block(g);
	g->turns /= turns;
	emit_short(&g->e, OP_POP, RCX);
	EMIT(&g->e, 0xe0 + below(g, 3), 2, 0xeb, 5);
	emit_to(g, 0xe9, top);
}

/* An indirect call (@kind 2) or jump (@kind 4) to the address in *@pointer. */
static void indirect(struct generator *g, int kind, uint8_t **pointer)
{
	struct emitter *e = &g->e;
	int reg = any_reg(e);

	switch (below(g, 4)) {
	case 0:
		emit_reg_rip(e, 0xff, kind, pointer);
		break;
	case 1:
		emit_reg_rip(e, OP_LOAD, reg, pointer);
		if (below(g, 2))
			EMIT(e, 0x3e);	/* NOTRACK */
		emit_reg_reg(e, 0xff, kind, reg);
		break;
	case 2:
		emit_reg_rip(e, OP_LEA, reg, pointer);
		emit_opcode(e, 0xff, kind, reg);
		EMIT(e, 0x44 | kind << 3, 0x20 | (reg & 7), 0);
		break;
	default:
		/* A call overwrites this operand with its return address. */
		emit_reg_rip(e, OP_LOAD, reg, pointer);
		emit_reg_stack(e, OP_STORE, reg, -8);
		emit_reg_stack(e, 0xff, kind, -8);
	}
}

/* A jump, across which the red zone holds a value. */
static void jump(struct generator *g)
{
	int8_t slot = -16 - 8 * below(g, 15);
	uint8_t **pointer = new_pointer(g, NULL), *end = NULL;

	emit_reg_stack(&g->e, OP_STORE, any_reg(&g->e), slot);
	if (below(g, 3)) {
		indirect(g, 4, pointer);
	} else {
		emit_to(g, 0xe9, g->e.at);
		end = g->e.at;
	}
	junk(g);
	*pointer = g->e.at;
	if (end)
		land(g, end);
	emit_reg_stack(&g->e, OP_ADD, any_reg(&g->e), slot);
}

/* A jump through a table of two, indexed by a condition. */
static void jump_table(struct generator *g)
{
	uint8_t **first = new_pointer(g, NULL), **second = new_pointer(g, NULL);

	EMIT(&g->e, 0x0f, 0x90 | below(g, 16), 0xc0, 0x0f, 0xb6, 0xc0);
	emit_reg_rip(&g->e, OP_LEA, R11, first);
	EMIT(&g->e, 0x41, 0xff, 0x24, 0xc3);	/* jmp *(%r11,%rax,8) */
	*first = g->e.at;
	block(g);
	*second = g->e.at;
}

/* A near return, far return or IRET that no call matches. */
static void return_as_jump(struct generator *g)
{
	uint8_t **pointer = new_pointer(g, NULL);
	unsigned int kind = below(g, 8);
	struct emitter *e = &g->e;

	if (kind == 0) {
		emit_reg_reg(e, OP_STORE, RSP, R11);
		EMIT(e, 0x6a, USER_SS, 0x41, 0x53, 0x9c);
	}
	if (kind <= 1)
		EMIT(e, 0x6a, USER_CS);
	emit_reg_rip(e, 0xff, 6, pointer);
	EMIT(e, 0x48, kind == 0 ? 0xcf : kind == 1 ? 0xcb : 0xc3);
	junk(g);
	*pointer = e->at;
}

static void call_to_next(struct generator *g)
{
	emit_to(g, 0xe8, g->e.at + 5);
	emit_short(&g->e, OP_POP, any_reg(&g->e));
}

static void call_function(struct generator *g, const struct function *f)
{
	if (f->pops_argument)
		emit_short(&g->e, OP_PUSH, any_reg(&g->e));
	if (below(g, 2))
		emit_to(g, 0xe8, f->start);
	else
		indirect(g, 2, new_pointer(g, f->start));
}

static void call(struct generator *g)
{
	const struct function *f = &g->functions[below(g, FUNCTIONS)];

	if (!f->start || g->cost + f->cost * g->turns > FUNCTION_BUDGET)
		return;
	g->cost += f->cost * g->turns;
	call_function(g, f);
}

static void block(struct generator *g)
{
	static void (*const branches[])(struct generator *) = {
		near_condition, short_condition, short_condition, count_condition, loop, jump,
		jump_table, return_as_jump, call_to_next, call, call, call,
	};

	g->depth++;
	for (int n = 2 + below(g, 6); n && g->cost < FUNCTION_BUDGET; n--) {
		operation(g);
		if (g->depth <= MAX_DEPTH && below(g, 4))
			rng_pick(&g->e.rng, branches)(g);
	}
	g->depth--;
}

static void function(struct generator *g)
{
	struct function f = { .start = g->e.at, .pops_argument = !below(g, 4) };

	g->cost = 0;
	/* The return address must be the native one. */
	emit_reg_stack(&g->e, OP_ADD, any_reg(&g->e), 0);
	block(g);
	if (f.pops_argument) {
		emit_reg_stack(&g->e, OP_ADD, any_reg(&g->e), 8);
		EMIT(&g->e, 0xc2, 8, 0);
	} else if (below(g, 2)) {
		EMIT(&g->e, 0xf3, 0xc3);
	} else {
		EMIT(&g->e, 0xc3);
	}
	junk(g);
	f.cost = g->cost;
	g->functions[g->nr_functions++] = f;
}

/* A C function that loads the state, calls every function and stores the state. */
static void entry(struct generator *g)
{
	struct randprog_state *state = &g->data->state;
	struct emitter *e = &g->e;
	int reg;

	for (reg = 0; reg < 16; reg++)
		if (reg != RSP)
			emit_short(e, OP_PUSH, reg);
	emit_reg_rip(e, OP_STORE, RSP, &g->data->caller_rsp);
	for (reg = 0; reg < 16; reg++)
		emit_reg_rip(e, OP_LOAD, reg, &state->regs[reg]);
	emit_reg_rip(e, 0xff, 6, &state->flags);
	EMIT(e, 0x9d);

	for (int i = 0; i < FUNCTIONS; i++)
		call_function(g, &g->functions[i]);

	EMIT(e, 0x9c);
	emit_reg_rip(e, 0x8f, 0, &state->flags);
	for (reg = 0; reg < 16; reg++)
		emit_reg_rip(e, OP_STORE, reg, &state->regs[reg]);
	emit_reg_rip(e, OP_LOAD, RSP, &g->data->caller_rsp);
	for (reg = 15; reg >= 0; reg--)
		if (reg != RSP)
			emit_short(e, OP_POP, reg);
	EMIT(e, 0xc3);
}

static int move_to_file(struct randprog *prog)
{
	int fd = mkstemp(strcpy(prog->file, "/tmp/randprog.XXXXXX"));
	void *code;

	if (fd < 0 || write(fd, prog->code, CODE_SIZE) != CODE_SIZE || close(fd))
		return -1;
	fd = open(prog->file, O_RDONLY);
	code = mmap(prog->code, CODE_SIZE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd, 0);
	return close(fd) || code == MAP_FAILED ? -1 : 0;
}

int randprog_create_at(struct randprog *prog, uint64_t seed, uint64_t address)
{
	struct generator g = { .e.rng = seed, .turns = 1 };
	struct randprog_state *initial = &prog->initial;
	int i;

	prog->code = mmap((void *)address, CODE_SIZE + sizeof(struct data),
			  PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (prog->code == MAP_FAILED)
		return -1;
	g.data = (struct data *)(prog->code + CODE_SIZE);
	g.e.at = prog->code;
	g.e.variables = g.data->state.variables;

	for (i = 0; i < FUNCTIONS; i++)
		function(&g);
	prog->entry = (void (*)(void))g.e.at;
	entry(&g);
	prog->state = &g.data->state;

	for (i = 0; i < 16; i++)
		initial->regs[i] = rng_next(&g.e.rng);
	for (i = 0; i < RANDPROG_VARIABLES; i++)
		initial->variables[i] = rng_next(&g.e.rng);
	initial->regs[RSP] = (uint64_t)(g.data->stack + sizeof(g.data->stack));
	initial->flags = (rng_next(&g.e.rng) & RANDPROG_ARITHMETIC_FLAGS) | 0x202;

	prog->body = g.e.at;
	for (i = 0; i < FUNCTIONS; i++)
		call_function(&g, &g.functions[i]);
	EMIT(&g.e, 0xc3);
	prog->size = g.e.at - prog->code;

	prog->file[0] = '\0';
	if (seed & 2)
		return move_to_file(prog);
	return mprotect(prog->code, CODE_SIZE, PROT_READ | PROT_EXEC);
}

int randprog_create(struct randprog *prog, uint64_t seed)
{
	return randprog_create_at(prog, seed, seed & 1 ? LOW_ADDRESS : 0);
}

void randprog_destroy(struct randprog *prog)
{
	munmap(prog->code, CODE_SIZE + sizeof(struct data));
	if (prog->file[0])
		unlink(prog->file);
}

void randprog_run(const struct randprog *prog)
{
	*prog->state = prog->initial;
	prog->entry();
}

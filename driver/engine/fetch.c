// SPDX-License-Identifier: GPL-2.0
/*
 * Reads the current thread's code, registers and segments. Interrupts are off, so the
 * CPU has that thread's segment bases.
 */
#include <linux/sched.h>
#include <linux/uaccess.h>
#include <asm/desc.h>
#include <asm/mmu_context.h>
#include <asm/msr.h>
#include <asm/pkru.h>

#include "../compat/version.h"
#include "fetch.h"

/* Only descriptors that the program made have a base or an odd size. */
static const struct desc_struct *own_descriptor(u16 selector)
{
	unsigned int index = selector >> 3;

	if (selector & SEGMENT_TI_MASK) {
#ifdef CONFIG_MODIFY_LDT_SYSCALL
		/* install_ldt() waits for an IPI to each CPU before the old one is freed. */
		const struct ldt_struct *ldt = READ_ONCE(current->active_mm->context.ldt);

		if (ldt && index < ldt->nr_entries)
			return &ldt->entries[array_index_nospec(index, ldt->nr_entries)];
#endif
		return NULL;
	}
	index -= GDT_ENTRY_TLS_MIN;
	if (index >= GDT_ENTRY_TLS_ENTRIES)
		return NULL;
	return &current->thread.tls_array[array_index_nospec(index, GDT_ENTRY_TLS_ENTRIES)];
}

static u64 segment_base(u16 selector)
{
	const struct desc_struct *desc = own_descriptor(selector);

	return desc ? get_desc_base(desc) : 0;
}

enum spt_mode spt_user_mode(const struct pt_regs *regs)
{
	const struct desc_struct *desc;

	if (user_64bit_mode((struct pt_regs *)regs))
		return SPT_MODE_64;
	desc = own_descriptor(regs->cs);
	return desc && !desc->d ? SPT_MODE_16 : SPT_MODE_32;
}

/* Execute-only code is behind a protection key, which applies to the kernel's reads too. */
static bool read_code(u8 *bytes, u64 address, size_t size)
{
	const void __user *from = u64_to_user_ptr(address);
	bool done = !copy_from_user_nofault(bytes, from, size);
	u32 pkru;

	if (done)
		return true;
	pkru = read_pkru();
	if (!pkru)
		return false;
	write_pkru(0);
	done = !copy_from_user_nofault(bytes, from, size);
	write_pkru(pkru);
	return done;
}

/*
 * Decode the instruction at @ip in the code segment of @regs. Returns -EFAULT if it is not in
 * memory, or else what spt_insn_decode() does. The next page is read only if the instruction
 * reaches into it, since it may not be mapped.
 */
int spt_fetch(struct spt_insn *insn, const struct pt_regs *regs, u64 ip)
{
	u8 bytes[SPT_INSN_MAX + 1];
	const size_t room = sizeof(bytes);
	enum spt_mode mode = spt_user_mode(regs);
	u64 address = mode == SPT_MODE_64 ? ip : (u32)(segment_base(regs->cs) + ip);
	size_t size = min(room, PAGE_SIZE - offset_in_page(address));
	int err;

	if (!read_code(bytes, address, size))
		return -EFAULT;
	err = spt_insn_decode(insn, bytes, size, mode);
	if (err != -ENODATA)
		return err;

	if (!read_code(bytes + size, address + size, room - size))
		return -EFAULT;
	return spt_insn_decode(insn, bytes, room, mode);
}

#define GPR(name)	offsetof(struct pt_regs, name)

static const u8 gpr_offsets[SPT_NR_REGS] = {
	GPR(ax), GPR(cx), GPR(dx), GPR(bx), GPR(sp), GPR(bp), GPR(si), GPR(di),
	GPR(r8), GPR(r9), GPR(r10), GPR(r11), GPR(r12), GPR(r13), GPR(r14), GPR(r15),
};

/* Also copies the IP, but not the flags. */
void spt_get_gprs(struct spt_regs *state, const struct pt_regs *regs)
{
	unsigned int i;

	for (i = 0; i < SPT_NR_REGS; i++)
		state->gpr[i] = *(const u64 *)((const u8 *)regs + gpr_offsets[i]);
	state->ip = regs->ip;
}

void spt_set_gprs(struct pt_regs *regs, const struct spt_regs *state)
{
	unsigned int i;

	for (i = 0; i < SPT_NR_REGS; i++)
		*(u64 *)((u8 *)regs + gpr_offsets[i]) = state->gpr[i];
	regs->ip = state->ip;
}

/*
 * The linear address that @insn at @ip will load from or store to, or 0. @regs are from before it.
 * The program chooses the result freely, so it may be a kernel address.
 */
u64 spt_data_address(const struct spt_insn *insn, const struct pt_regs *regs, u64 ip, bool store)
{
	struct spt_regs state = { .flags = regs->flags };
	u16 ds, es;

	spt_get_gprs(&state, regs);
	state.ip = ip;
	if (insn->seg == SPT_FS)
		state.seg_base[SPT_FS] = spt_read_msr(MSR_FS_BASE);
	if (insn->seg == SPT_GS)
		state.seg_base[SPT_GS] = spt_read_msr(MSR_KERNEL_GS_BASE);
	if (insn->mode != SPT_MODE_64) {
		savesegment(ds, ds);
		savesegment(es, es);
		state.seg_base[SPT_CS] = segment_base(regs->cs);
		state.seg_base[SPT_SS] = segment_base(regs->ss);
		state.seg_base[SPT_DS] = segment_base(ds);
		state.seg_base[SPT_ES] = segment_base(es);
	}
	return spt_insn_address(insn, &state, store);
}

/* The linear address of the top of the stack. */
u64 spt_stack_address(const struct pt_regs *regs)
{
	const struct desc_struct *desc = own_descriptor(regs->ss);

	if (spt_user_mode(regs) == SPT_MODE_64)
		return regs->sp;
	return (u32)(segment_base(regs->ss) + (desc && !desc->d ? (u16)regs->sp : regs->sp));
}

# SPDX-License-Identifier: GPL-2.0
# What the kernel has, as its headers tell. Its version number does not: distributions backport.
# The comments name the first mainline release, for knowing when a test can go.

spt-include := $(patsubst -I%,%,$(filter -I%,$(LINUXINCLUDE)))
spt-header = $(firstword $(wildcard $(addsuffix /$(1),$(spt-include))) /dev/null)

# $(call spt-have,NAME,HEADER,REGEX) defines SPT_HAVE_NAME if <HEADER> matches, across lines too.
# In REGEX, "." stands for a parenthesis that make would find unbalanced.
spt-have = $(if $(shell grep -Ezl '$(3)' $(call spt-header,$(2))),-DSPT_HAVE_$(1))

# 6.2
ccflags-y += $(call spt-have,PMU_CONTEXT,linux/perf_event.h,struct perf_event_pmu_context \{)
# 6.3
ccflags-y += $(call spt-have,SAMPLE_DYN_SIZE,linux/perf_event.h,\<dyn_size;)
ccflags-y += $(call spt-have,VM_FLAGS_MOD,linux/mm.h,\<vm_flags_mod\>)
# 6.4
ccflags-y += $(call spt-have,ACCOUNT_RECLAIMED,linux/swap.h,\<mm_account_reclaimed_pages\>)
# Until 6.5
ccflags-y += $(call spt-have,GUP_VMAS,linux/mm.h,long get_user_pages.unsigned[^;]*vm_area_struct)
# 6.6
ccflags-y += $(call spt-have,RELEASE_FAULT_LOCK,linux/mm.h,\<release_fault_lock\>)
# 6.7
ccflags-y += $(call spt-have,FILE_USER_PATH,linux/fs.h,\<file_user_path\>)
ccflags-y += $(call spt-have,SHRINKER_ALLOC,linux/shrinker.h,\<shrinker_alloc\>)
# 6.8
ccflags-y += $(call spt-have,BRANCH_COUNTERS,linux/perf_event.h,\<br_stack_cntr;)
ccflags-y += $(call spt-have,LIST_LRU_ADD_OBJ,linux/list_lru.h,\<list_lru_add_obj\>)
# Until 6.10
ccflags-y += $(call spt-have,BPF_OVERFLOW_HANDLER,linux/perf_event.h,\<orig_overflow_handler;)
# Until 6.13, and RHEL 10.1
ccflags-y += $(call spt-have,LRU_WALK_LOCK,linux/list_lru.h,\*list_lru_walk_cb[^;]*spinlock_t)
# 6.13
ccflags-y += $(call spt-have,GETLSMPROP,linux/security.h,\<security_current_getlsmprop_subj\>)
# 6.15
ccflags-y += $(call spt-have,CPUID_API,asm/cpuid/api.h,\<cpuid\>)
# 6.16
ccflags-y += $(call spt-have,RDMSRQ,asm/msr.h,\<rdmsrq\>)
# 7.x, in place of pagevec.h
ccflags-y += $(call spt-have,FOLIO_BATCH_H,linux/folio_batch.h,struct folio_batch \{)

# Ubuntu's stacking of security modules: the structure up to its 6.11, the function from its 6.8
ccflags-y += $(call spt-have,LSMBLOB,linux/security.h,_subj.struct lsmblob\>)
ccflags-y += $(call spt-have,GETLSMBLOB,linux/security.h,\<security_current_getlsmblob_subj\>)

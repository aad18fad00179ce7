#include "transport/literal_address.h"

#include <link.h>
#include <netdb.h>
#include <nng/nng.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if __ELF_NATIVE_CLASS == 64
#define RELOCATION_SYMBOL ELF64_R_SYM
#else
#define RELOCATION_SYMBOL ELF32_R_SYM
#endif

static bool is_enabled;

bool literal_address_is_rejected(int nng_error)
{
    return nng_error == NNG_ESYSERR + EAI_ADDRFAMILY;
}

static int resolve_for_nng(const char *host, const char *service, const struct addrinfo *hints,
                           struct addrinfo **addresses)
{
    int result = getaddrinfo(host, service, hints, addresses);
    if (result != EAI_ADDRFAMILY || !hints)
        return result;
    struct addrinfo literal_hints = *hints;
    literal_hints.ai_flags = (hints->ai_flags & ~AI_ADDRCONFIG) | AI_NUMERICHOST;
    return getaddrinfo(host, service, &literal_hints, addresses);
}

/* NOLINTBEGIN(performance-no-int-to-ptr): ELF tables hold addresses as integers. */

static const ElfW(Phdr) * find_segment(const struct dl_phdr_info *library, ElfW(Word) type)
{
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        if (library->dlpi_phdr[i].p_type == type)
            return &library->dlpi_phdr[i];
    }
    return nullptr;
}

/* Returns 0 if the dynamic section has no such entry. */
static uintptr_t get_dynamic_value(const struct dl_phdr_info *library, ElfW(Sxword) tag)
{
    const ElfW(Phdr) *segment = find_segment(library, PT_DYNAMIC);
    const ElfW(Dyn) *entry = segment ? (void *)(library->dlpi_addr + segment->p_vaddr) : nullptr;
    for (; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    }
    return 0;
}

/* The loader relocates these addresses in place on most architectures, but not on all. */
static const void *get_dynamic_table(const struct dl_phdr_info *library, ElfW(Sxword) tag)
{
    uintptr_t address = get_dynamic_value(library, tag);
    return (void *)(address && address < library->dlpi_addr ? library->dlpi_addr + address
                                                            : address);
}

static bool write_import_slot(const struct dl_phdr_info *library, uintptr_t slot)
{
    uintptr_t page_size = (uintptr_t)getpagesize(), page = slot & -page_size;
    const ElfW(Phdr) *relro = find_segment(library, PT_GNU_RELRO);
    uintptr_t relro_start = relro ? library->dlpi_addr + relro->p_vaddr : 0;
    bool is_read_only =
        relro && slot >= relro_start && page + page_size <= relro_start + relro->p_memsz;
    if (is_read_only && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) != 0)
        return false;
    __atomic_store_n((uintptr_t *)slot, (uintptr_t)resolve_for_nng, __ATOMIC_RELEASE);
    if (is_read_only)
        mprotect((void *)page, page_size, PROT_READ);
    return true;
}

/* NOLINTEND(performance-no-int-to-ptr) */

static void redirect_imports(const struct dl_phdr_info *library, ElfW(Sxword) table_tag,
                             ElfW(Sxword) size_tag)
{
    const ElfW(Rela) *relocations = get_dynamic_table(library, table_tag);
    const ElfW(Sym) *symbols = get_dynamic_table(library, DT_SYMTAB);
    const char *names = get_dynamic_table(library, DT_STRTAB);
    size_t count = get_dynamic_value(library, size_tag) / sizeof *relocations;
    for (size_t i = 0; relocations && symbols && names && i < count; i++) {
        const char *name = names + symbols[RELOCATION_SYMBOL(relocations[i].r_info)].st_name;
        if (strcmp(name, "getaddrinfo") == 0)
            is_enabled |= write_import_slot(library, library->dlpi_addr + relocations[i].r_offset);
    }
}

static int visit_library(struct dl_phdr_info *library, size_t, void *)
{
    if (strstr(library->dlpi_name, "/libnng.so")) {
        redirect_imports(library, DT_RELA, DT_RELASZ);
        if (get_dynamic_value(library, DT_PLTREL) == DT_RELA)
            redirect_imports(library, DT_JMPREL, DT_PLTRELSZ);
    }
    return 0;
}

static void visit_libraries(void)
{
    dl_iterate_phdr(visit_library, nullptr);
}

bool literal_address_enable_workaround(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, visit_libraries);
    return is_enabled;
}

// Hides AVX-512, VNNI, bf16 and AMX from a process, so that every library takes the kernels that it would on a laptop.
// Linux makes each CPUID instruction a fault, where /proc/cpuinfo lists cpuid_fault, and the handler answers for it.
//
//     cc -shared -fPIC benchmarks/speed/avx2.c -o avx2.so && LD_PRELOAD=./avx2.so python -m benchmarks.speed
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <err.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static void answer(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (info->si_code != SI_KERNEL || *(unsigned short *)registers[REG_RIP] != 0xa20f) {  // a real fault
        signal(number, SIG_DFL);
        return;
    }
    unsigned leaf = registers[REG_RAX], part = registers[REG_RCX], a, b, c, d;
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
    __cpuid_count(leaf, part, a, b, c, d);
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0);
    if (leaf == 7 && part == 0) b &= ~0xdc230000, c &= ~0x5842, d &= ~0x03c0010c;  // AVX-512 and AMX
    if (leaf == 7 && part == 1) a = d = 0;                                         // VNNI, bf16 and what came later
    registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void begin(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer, .sa_flags = SA_SIGINFO}, 0);
    if (syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0)) err(1, "this machine cannot hide its instructions");
}

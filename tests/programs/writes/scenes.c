/* Each scene has one function that wrote last, or that is to blame for the crash. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define PAGE_BYTES ((size_t)4096)

struct account {
	char name[16];
	long *balance;
	long (*audit)(long);
};

volatile long target;
volatile long untouched = 77;
__thread volatile long own;
char *volatile region;
long *volatile current;
struct {
	char tag;
	union {
		short grid[3][5];
	};
	struct account *first;
} bank;
static long wait_rounds = 100000;

APART static void pass_time(void)
{
	for (volatile long i = 0; i < wait_rounds; i++)
		;
}

APART static void set_first(long value)
{
	target = value;
}
APART static void set_again(long value)
{
	target = value;
}
APART static void set_own(long value)
{
	own = value;
}
APART static void set_region(char value)
{
	region[8] = value;
}

static void same_value(void)
{
	set_first(5);
	pass_time();
	set_again(5);
}

static void members(void)
{
	bank.grid[2][3] = 23;
	bank.first = calloc(2, sizeof(*bank.first));
	bank.first[1].name[4] = 'x';
	bank.first->audit = labs;
	printf("%p %p %p\n", (void *)&bank.grid[2][3], (void *)&bank.first[1].name[4],
	       (void *)&bank.first->audit);
}

static void reads(void)
{
	long copy;
	__asm__ volatile("mov target(%%rip), %%rax; lea target(%%rip), %%rsi; mov %%rax, (%%rsi);"
			 "mov 8(%%rsi), %%rax; cmp -7(%%rsi), %%rax; incq (%%rsi); lea %0, %%rdi;"
			 "mov $8, %%ecx; rep movsb"
			 : "=m"(copy)
			 :
			 : "rax", "rcx", "rsi", "rdi", "memory", "cc");
}

static void hot(void)
{
	for (long i = 1; i <= wait_rounds; i++)
		set_first(i);
	pass_time();
	pass_time();
}

static void *in_thread(void *unused)
{
	set_again(2);
	set_own(2);
	return unused;
}

static void threads(void)
{
	pthread_t thread;
	set_first(1);
	set_own(1);
	pthread_create(&thread, NULL, in_thread, NULL);
	pthread_join(thread, NULL);
}

static void forks(void)
{
	set_first(1);
	if (fork() == 0) {
		pass_time();
		_exit(0);
	}
	set_again(2);
	wait(NULL);
}

static void map_region(int sharing)
{
	region = mmap(NULL, 2 * PAGE_BYTES, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
}

static void fresh(void)
{
	map_region(MAP_PRIVATE);
}

static void moved(void)
{
	map_region(MAP_PRIVATE);
	char *elsewhere = region;
	map_region(MAP_PRIVATE);
	set_region(9);
	region = mremap(region, PAGE_BYTES, PAGE_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere);
}

static void discarded(void)
{
	map_region(MAP_PRIVATE);
	set_region(9);
	madvise(region, PAGE_BYTES, MADV_DONTNEED);
}

static void shared(void)
{
	map_region(MAP_SHARED);
	if (fork() == 0) {
		set_region(9);
		_exit(0);
	}
	wait(NULL);
	target = (unsigned char)region[8];
}

APART static void fill_too_far(char *at)
{
	size_t size = 2 * PAGE_BYTES;
	__asm__ volatile("rep stosb" : "+D"(at), "+c"(size) : "a"(7) : "memory");
}

static void cut_short(void)
{
	map_region(MAP_PRIVATE);
	munmap(region + PAGE_BYTES, PAGE_BYTES);
	fill_too_far(region);
}

APART static void on_trap(int number, siginfo_t *info, void *context)
{
	(void)number, (void)info;
	((ucontext_t *)context)->uc_mcontext.gregs[REG_R13] = 33;
	__asm__ volatile("mov $1, %%r8d" : : : "r8");
}

APART static void registers(void)
{
	sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO},
		  NULL);
	__asm__ volatile("mov $11, %%r8d; mov $12, %%r13d; movabs $0x1122334455667788, %%rbx;"
			 "mov $0x99, %%bh; movq %%rbx, %%xmm3; int3; mov $39, %%eax; syscall; ud2"
			 :
			 :
			 : "rax", "rbx", "rcx", "r8", "r11", "r13", "xmm3");
}

/* One value, by way of every kind of copy. */
APART static void make_value(long *out)
{
	*out = wait_rounds * 0x10001;
}

APART static void relay(void)
{
	long first[4] = {0}, second[4], third[4];
	make_value(&first[1]);
	__asm__ volatile(
		"mov $32, %%ecx; mov %0, %%rsi; mov %1, %%rdi; rep movsb;"
		"movups (%1), %%xmm0; movaps %%xmm0, %%xmm1; movups %%xmm1, 8(%2);"
		"lea -128(%%rsp), %%rsp; push 16(%2); pop %%rcx; lea 128(%%rsp), %%rsp;"
		"lea 24(%%rcx), %%rsi; sub $8, %%rsi; xor %%edi, %%edi; cmovz %%rsi, %%rdi;"
		"cmovnz %%rcx, %%rdi; movq %%rdi, %%xmm2; punpcklqdq %%xmm2, %%xmm0;"
		"movhps %%xmm0, target(%%rip)"
		:
		: "r"(first), "r"(second), "r"(third)
		: "rcx", "rsi", "rdi", "xmm0", "xmm1", "xmm2", "memory", "cc");
}

APART static void overflow_by_loop(struct account *account, const char *text, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((volatile char *)account->name)[i] = text[i];
}

APART static void overflow_by_memcpy(struct account *account, const char *text, size_t size)
{
	target = (long)memcpy(account->name, text, size);
}

/* It stores the pointer twice, as memcpy does at some sizes. */
APART static void overflow_twice(struct account *account, const char *text, size_t size)
{
	__asm__ volatile("movups (%1), %%xmm0\n"
			 "movups %%xmm0, -16(%0, %2)\n"
			 "movups %%xmm0, -16(%0, %2)"
			 :
			 : "r"(account), "r"(text), "r"(size)
			 : "xmm0", "memory");
}

APART static void overflow_by_strcpy(struct account *account, const char *text, size_t size)
{
	target = (long)size + (long)strcpy((char *)account, text); /* NOLINT: it is the point */
}

APART static void overflow_by_read(struct account *account, const char *text, size_t size)
{
	int ends[2];
	if (pipe(ends) || write(ends[1], text, size) < 0 || read(ends[0], account, size) < 0)
		abort();
}

APART static void clear_balance(struct account *account, const char *text, size_t size)
{
	(void)text, (void)size;
	account->balance = NULL;
}

APART static void choose(long *balance)
{
	current = balance;
}
APART static long use(const long *balance)
{
	return balance[2]; /* NOLINT(clang-analyzer-core.NullDereference) */
}

static void corrupt(void (*how)(struct account *, const char *, size_t), size_t size)
{
	struct account *account = malloc(sizeof(*account) + 8);
	char *text = calloc(1, size + 1);
	account->balance = calloc(4, sizeof(long));
	account->audit = labs;
	choose(account->balance);
	memset(text, 'A', size);
	how(account, text, size);
	pass_time();
	if (how == overflow_twice) {
		struct account copy;
		void *(*volatile copy_bytes)(void *, const void *, size_t) = memcpy;
		copy_bytes(&copy, account, sizeof(copy));
		target = copy.audit(1);
	}
	if (size == sizeof(*account))
		target = account->audit(1);
	choose(account->balance);
	target = use(current);
	free(text);
	free(account->balance);
	free(account);
}

static void by_loop(void)
{
	corrupt(overflow_by_loop, 24);
}
static void by_memcpy(void)
{
	corrupt(overflow_by_memcpy, 24);
}
static void by_strcpy(void)
{
	corrupt(overflow_by_strcpy, 23);
}
static void by_read(void)
{
	corrupt(overflow_by_read, 24);
}
static void by_null(void)
{
	corrupt(clear_balance, 0);
}
static void then_copied(void)
{
	corrupt(overflow_twice, sizeof(struct account));
}
static void bad_call(void)
{
	corrupt(overflow_by_memcpy, sizeof(struct account));
}

APART static long descend(long depth) /* NOLINT(misc-no-recursion) */
{
	volatile char frame[PAGE_BYTES];
	frame[0] = 1;
	return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

static void too_deep(void)
{
	target = descend(0);
}

APART static void set_index(long *index)
{
	*index = wait_rounds << 24;
}

static void bad_index(void)
{
	long index;
	set_index(&index);
	__asm__ volatile("mov (%0,%1,8), %%eax" : : "r"(&target), "r"(index) : "rax");
}

#define SCENE(name) \
	{ \
#name, name \
	}

int main(int count, char **arguments)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		SCENE(same_value), SCENE(hot),	       SCENE(reads),	 SCENE(members),
		SCENE(threads),	   SCENE(forks),       SCENE(fresh),	 SCENE(moved),
		SCENE(discarded),  SCENE(shared),      SCENE(cut_short), SCENE(registers),
		SCENE(relay),	   SCENE(by_loop),     SCENE(by_memcpy), SCENE(by_strcpy),
		SCENE(by_read),	   SCENE(by_null),     SCENE(bad_call),	 SCENE(too_deep),
		SCENE(bad_index),  SCENE(then_copied),
	};
	if (count > 2)
		wait_rounds = strtol(arguments[2], NULL, 10);
	for (size_t i = 0; count > 1 && i < sizeof(scenes) / sizeof(*scenes); i++) {
		if (strcmp(arguments[1], scenes[i].name) == 0) {
			scenes[i].play();
			return 0;
		}
	}
	return 2;
}

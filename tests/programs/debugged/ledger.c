/* A library with a thread-local variable. */
__thread int ledger_posts = 100;

__attribute__((noipa)) long ledger_post(long *account, long amount);

long ledger_post(long *account, long amount)
{
	ledger_posts++;
	*account += amount; /* mark: post */
	return *account;
}

/* Waits in poll with a timeout. If it is attached to then, the kernel resumes that by another call.
 */
#include <poll.h>

#include "check.h"

int main(void)
{
	struct pollfd input = {.fd = 0, .events = POLLIN};
	check("poll reports its input", poll(&input, 1, 1000000) == 1 && input.revents);
	return check_status();
}

/* Reserves most of the address space, as ThreadSanitizer does, and uses both ends. */
#include "code_page.h"

#define START ((uint8_t *)0x200000000000)
#define SIZE ((size_t)0x300000000000)

int main(void)
{
	map_pages(START, SIZE / PAGE, PROT_NONE, MAP_NORESERVE, -1);
	volatile uint8_t *first = START, *last = START + SIZE - PAGE;
	protect(START, READ_WRITE);
	protect(START + SIZE - PAGE, READ_WRITE);
	check("its ends can be used", ++*first == 1 && ++*last == 1);
	map_pages(START, SIZE / PAGE, PROT_NONE, MAP_NORESERVE, -1);
	protect(START + SIZE - PAGE, READ_WRITE);
	check("and are zeros when it is mapped anew", *last == 0);
	return check_status();
}

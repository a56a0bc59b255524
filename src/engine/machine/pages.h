/* Finding the pages that the guest touches: see engine/page_protocol.h. Until ORDER_TRACK_PAGES,
 * all of these do nothing. */
#ifndef MACHINE_PAGES_H
#define MACHINE_PAGES_H

#include <stdbool.h>
#include <stdint.h>

/* Takes the order's fields. */
bool pages_track(const uint64_t *fields);
void pages_close_all(void);

/* Around a state entry. */
void pages_before_entry(uint8_t kind, const uint64_t *fields);
void pages_after_entry(uint8_t kind, const uint64_t *fields);

/* For memory that has just been mapped. */
void pages_add(uint64_t start, uint64_t size);

/* Before the guest runs: closes what only the translator has read, but for the page of the
 * instruction that runs next. */
void pages_close_fetched(uint64_t running);

/* From the signal handler. Returns whether the access may be tried again. */
bool pages_take_fault(uint64_t address, bool writes, bool is_runtimes);

#endif

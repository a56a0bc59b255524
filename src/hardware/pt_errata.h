/* The ways in which some processors depart from the manual, by the names in Intel's specification
 * updates.
 *
 * Four more need no flag, since no sound trace looks like them: a FUP in PSB+ (BDM70) or after an
 * OVF (APL12) although tracing is off, and an OVF with no FUP after it (SKD010) or with a TIP.PGD
 * (APL11). */
#ifndef HARDWARE_PT_ERRATA_H
#define HARDWARE_PT_ERRATA_H

#include "hardware/pt.h"

enum pt_erratum {
	PT_ERRATUM_BDM64 = 1 << 0,  /* the branch before a transaction's abort may be wrong */
	PT_ERRATUM_SKD007 = 1 << 1, /* an OVF may follow the first byte of a longer CYC */
	PT_ERRATUM_SKD022 = 1 << 2, /* a VM entry that ends tracing may have a FUP */
	PT_ERRATUM_SKL014 = 1 << 3, /* a direct branch out of a filter may give no target */
	PT_ERRATUM_SKL168 = 1 << 4, /* a CYC may be dropped before a PSB */
	PT_ERRATUM_SKZ84 = 1 << 5,  /* in a guest, a TMA may be corrupt and a byte too long */
	/* No erratum: Atom cores hold a TIP back until the TNT that they are filling is full. */
	PT_DEFERS_TIPS = 1 << 6,
};

unsigned pt_errata_of(const struct pt_processor *processor);

#endif

/* The remote protocol numbers signals in GDB's own way. */
#ifndef GDB_SIGNALS_H
#define GDB_SIGNALS_H

int signal_to_gdb(int number);

/* 0 if Linux has no such signal. */
int signal_from_gdb(int number);

#endif

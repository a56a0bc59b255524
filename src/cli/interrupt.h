/* For commands that finish properly at the first Ctrl-C or SIGTERM. A second ends the process. */
#ifndef CLI_INTERRUPT_H
#define CLI_INTERRUPT_H

void interrupt_catch(void);

/* It holds the signal's number once one has come. */
const volatile int *interrupt_flag(void);

#endif

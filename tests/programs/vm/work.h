#ifndef WORK_H
#define WORK_H

unsigned step(unsigned round, unsigned value);
unsigned work(unsigned rounds);

#endif

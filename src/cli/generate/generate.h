/* The files that the build derives from the commands' tables. Each goes to standard output. */
#ifndef CLI_GENERATE_H
#define CLI_GENERATE_H

void generate_manual(void);
void generate_bash(void);
void generate_zsh(void);
void generate_fish(void);

#endif

#include "qemu/plugin/plugin.h"

int user_install(const struct api_info *info, int argc, char **argv)
{
	(void)info, (void)argc, (void)argv;
	return -1;
}

static int twin;

int *other_twin(void)
{
	return &twin;
}

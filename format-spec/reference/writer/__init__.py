"""The writer of the golden frames. It can break any rule on request, so it checks few."""

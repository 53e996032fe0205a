// The README's program.

#include "README_1.inc"

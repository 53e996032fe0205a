#include <ingot/import.h>

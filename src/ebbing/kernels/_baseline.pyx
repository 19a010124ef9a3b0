include "level.pyx"

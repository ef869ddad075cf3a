//! The gateway of one run: every effect of a script passes through it.

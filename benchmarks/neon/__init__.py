"""NEON instruction counts under qemu, beside those of the Arm Compute Library."""

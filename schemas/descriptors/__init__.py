"""The descriptors of the operators: the fields and defaults of ACL and Arm NN, in snake_case."""

"""The order in which regions merge: the paper's mean rule, and the others."""

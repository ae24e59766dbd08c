"""The Measure tab: a table, a histogram with filters, colours by column, and surfaces."""

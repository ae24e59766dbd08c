"""From objects to numbers: columns, neighbours, filters and meshes."""

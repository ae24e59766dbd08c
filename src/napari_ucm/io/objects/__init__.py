"""The files of other annotation tools. Each format has a module, with its reader and its writer."""

# The mask as it is, in any classes.
keep: all

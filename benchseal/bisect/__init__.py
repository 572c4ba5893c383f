"""Finding the commit that changed a speed, by ordinary runs of a few commits each."""

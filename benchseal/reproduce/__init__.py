"""Running a sealed run again, from a bundle that is not trusted until its reader has agreed to it."""

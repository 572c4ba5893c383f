"""`benchseal rank`: turning many candidates into the campaign of one ordinary run."""

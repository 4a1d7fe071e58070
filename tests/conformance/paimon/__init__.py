"""Java Paimon as the judge of the Paimon procedures."""

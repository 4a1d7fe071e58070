"""Tags, and the Iceberg metadata that Paimon tables publish, judged by Java Paimon and Java Iceberg."""

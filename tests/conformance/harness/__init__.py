"""What every conformance test shares: the Java judges, real peers, and the binary under test."""
